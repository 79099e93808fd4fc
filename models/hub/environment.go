package hub

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/packmul/packmul/models/internal/folder"
)

// environment is what huggingface_hub's variables say.
type environment struct {
	cache, token         string
	endpoint             *url.URL
	offline, avoidsLinks bool
	// These are how long a server may send nothing: of a file, and of what describes one.
	patience, describingPatience time.Duration
}

func isSet(value string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(value))
}

// pathIn returns the path in a variable, with a leading ~ and other variables expanded.
func pathIn(variable string) string {
	value := os.ExpandEnv(os.Getenv(variable))
	home, err := os.UserHomeDir()
	if err == nil && (value == "~" || strings.HasPrefix(filepath.ToSlash(value), "~/")) {
		return home + value[1:]
	}
	return value
}

func readEnvironment() (env environment, err error) {
	home := pathIn("HF_HOME")
	user, _ := os.UserHomeDir()
	switch {
	case home != "":
	case pathIn("XDG_CACHE_HOME") != "":
		home = filepath.Join(pathIn("XDG_CACHE_HOME"), "huggingface")
	case user != "":
		home = filepath.Join(user, ".cache", "huggingface")
	}
	env.cache = cmp.Or(pathIn("HF_HUB_CACHE"), pathIn("HUGGINGFACE_HUB_CACHE"))
	if env.cache == "" && home == "" {
		return env, errors.New("there is no home folder to keep models in; set HF_HOME")
	}
	env.cache = cmp.Or(env.cache, filepath.Join(home, "hub"))
	env.offline = isSet(cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE")))

	env.endpoint, err = url.Parse(strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"))
	if err != nil || env.endpoint.Host == "" || env.endpoint.Scheme != "https" && env.endpoint.Scheme != "http" {
		return env, errors.New("HF_ENDPOINT is not an address such as https://huggingface.co")
	}
	env.avoidsLinks = isSet(os.Getenv("HF_HUB_DISABLE_SYMLINKS"))
	env.patience = secondsIn("HF_HUB_DOWNLOAD_TIMEOUT", 30*time.Second)
	env.describingPatience = secondsIn("HF_HUB_ETAG_TIMEOUT", env.patience)

	if !isSet(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
		env.token = readToken(home)
	}
	return env, nil
}

func secondsIn(variable string, byDefault time.Duration) time.Duration {
	const most = 24 * 60 * 60
	seconds, _ := strconv.Atoi(os.Getenv(variable)) // 0 if it is not set
	return cmp.Or(time.Duration(min(max(seconds, 0), most))*time.Second, byDefault)
}

func readToken(home string) string {
	token := strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN")))
	if token == "" && cmp.Or(pathIn("HF_TOKEN_PATH"), home) != "" {
		// Most people have none.
		token, _ = folder.ReadText(cmp.Or(pathIn("HF_TOKEN_PATH"), filepath.Join(home, "token")))
	}
	return strings.TrimSpace(token)
}

// withoutToken guards against a server that repeats the token in its answer.
func (env *environment) withoutToken(err error) error {
	if env.token == "" || !strings.Contains(err.Error(), env.token) {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), env.token, "[your token]"))
}
