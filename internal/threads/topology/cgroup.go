package topology

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// A cgroup is the folder of one of the process's groups.
type cgroup struct {
	dir  string
	isV2 bool
}

// cgroupsOf lists this process's groups for a controller, and their ancestors. A container sees its own
// group at the mount point, whatever path /proc gives, so the list goes all the way up.
func cgroupsOf(root fs.FS, controller string) (groups []cgroup) {
	add := func(mount, group string, isV2 bool) {
		for group = path.Join("/", group); group != "/"; group = path.Dir(group) {
			groups = append(groups, cgroup{path.Join(mount, group), isV2})
		}
		groups = append(groups, cgroup{mount, isV2})
	}
	mounts := readMounts(root)
	// A container's mount starts partway down the path that /proc gives.
	addMounts := func(kind, group string, isV2 bool) {
		for _, m := range mounts {
			rest, isInside := strings.CutPrefix(group+"/", strings.TrimSuffix(m.root, "/")+"/")
			if isInside && m.kind == kind {
				add(m.point, rest, isV2)
			}
		}
	}
	const usual = "sys/fs/cgroup"
	add(usual, "", true)
	add(path.Join(usual, controller), "", false)
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(fields) < 3:
		case fields[1] == "":
			add(usual, fields[2], true)
			addMounts("cgroup2", fields[2], true)
		case slices.Contains(strings.Split(fields[1], ","), controller):
			add(path.Join(usual, fields[1]), fields[2], false)
			add(path.Join(usual, controller), fields[2], false)
			addMounts("cgroup", fields[2], false)
		}
	}
	return groups
}

// A mount shows the folder root of a file system at point.
type mount struct{ root, point, kind string }

func readMounts(root fs.FS) (mounts []mount) {
	for line := range strings.Lines(readText(root, "proc/self/mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		place, system := strings.Fields(before), strings.Fields(after)
		if len(place) > 4 && len(system) > 0 {
			mounts = append(mounts, mount{root: place[3], point: strings.TrimPrefix(place[4], "/"), kind: system[0]})
		}
	}
	return mounts
}
