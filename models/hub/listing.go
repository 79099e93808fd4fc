package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// A listing is the files of a commit.
type listing struct {
	commit string
	files  []string
}

// api returns an answer about a repository. With a cached model to fall back on, it asks only once.
func (c *client) api(ctx context.Context, address string, hasFallback bool) (content []byte, err error) {
	const mostBytes = 64 << 20
	try := func() error {
		return c.ask(ctx, http.MethodGet, address, 0, func(response *http.Response) (err error) {
			content, err = io.ReadAll(io.LimitReader(response.Body, mostBytes))
			return err
		})
	}
	if hasFallback {
		err = try()
		return content, err
	}
	err = persist(ctx, func() (bool, error) { return false, try() })
	return content, err
}

func (c *client) apiAddress(repository string, parts ...string) string {
	return c.address(slices.Concat([]string{"api", "models"}, strings.Split(repository, "/"), parts)...)
}

func (c *client) list(ctx context.Context, m model, hasFallback bool) (listing, error) {
	content, err := c.api(ctx, c.apiAddress(m.repository, "revision", m.revision), hasFallback)
	if err != nil {
		return listing{}, err
	}
	var answer struct {
		Commit string `json:"sha"`
		Files  []struct {
			Name string `json:"rfilename"`
		} `json:"siblings"`
	}
	if json.Unmarshal(content, &answer) != nil || !commitHash.MatchString(answer.Commit) {
		const advice = "check HF_ENDPOINT, and whether the network wants a login"
		return listing{}, transient{
			error: fmt.Errorf("%s did not answer with a list of files; %s", c.endpoint.Host, advice),
		}
	}
	l := listing{commit: answer.Commit}
	for _, file := range answer.Files {
		if staysInside(file.Name) {
			l.files = append(l.files, file.Name)
		}
	}
	return l, nil
}

// convertedCopy says where the hub has a model's pickle as safetensors.
func (c *client) convertedCopy(ctx context.Context, repository string) string {
	content, _ := c.api(ctx, c.apiAddress(repository, "discussions")+"?author=SFconvertbot&status=open", true)
	var answer struct {
		Discussions []struct {
			Num           int
			IsPullRequest bool
			Author        struct{ Name string }
		}
	}
	_ = json.Unmarshal(content, &answer) // without an answer, the advice is a general one
	for _, one := range answer.Discussions {
		if one.IsPullRequest && one.Author.Name == "SFconvertbot" {
			return fmt.Sprintf("try the hub's converted copy, %s@refs/pr/%d", repository, one.Num)
		}
	}
	return fmt.Sprintf("the hub often has a converted copy in a pull request by SFconvertbot, as %s@refs/pr/N",
		repository)
}
