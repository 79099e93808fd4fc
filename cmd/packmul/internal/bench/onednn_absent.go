//go:build !acl || noacl

package bench

func linkedPeers() []Peer { return nil }
