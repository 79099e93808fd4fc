package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/packmul/packmul/internal/files/textfile"
	"github.com/packmul/packmul/models/server"
)

const keysVariable = "PACKMUL_API_KEYS"

// readKeys refuses a source that was named and has none, which would leave the server open by mistake.
func readKeys(ctx context.Context, path string) ([]string, error) {
	listed, isSet := os.LookupEnv(keysVariable)
	keys := strings.Fields(strings.ReplaceAll(listed, ",", " "))
	if isSet && len(keys) == 0 {
		return nil, errors.New(keysVariable + " is set, but has no key")
	}
	if path == "" {
		return keys, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it is only read
	before := len(keys)
	err = textfile.EachLine(ctx, file, func(line string) error {
		if key := strings.TrimSpace(line); key != "" && key[0] != '#' {
			keys = append(keys, key)
		}
		return nil
	})
	if err == nil && len(keys) == before {
		return nil, fmt.Errorf("%s has no key", path)
	}
	return keys, err
}

func (f *serveFlags) renewKeys(ctx context.Context, handler http.Handler) {
	if f.keyFile == "" {
		f.Log.Info("there is no file of keys to read again")
		return
	}
	keys, err := readKeys(ctx, f.keyFile)
	if err == nil {
		err = server.SetKeys(handler, keys)
	}
	if err != nil {
		f.Log.Error("the keys stay as they were", "error", err)
		return
	}
	f.Log.Info("the keys have been read again", "keys", len(keys))
}
