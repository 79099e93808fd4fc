package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/packmul/packmul/internal/testing/testkit"
)

// A scored batch has PyTorch's scores.
type scored struct {
	Batch  Batch
	Scores []float32
}

func open(tb testing.TB, dir string, int16Math bool) (*Ranker, []scored) {
	ranker, err := Load(filepath.Join(dir, "ranker.safetensors"), int16Math)
	require.NoError(tb, err)
	content, err := os.ReadFile(filepath.Join(dir, "cases.json"))
	require.NoError(tb, err)
	var cases []scored
	require.NoError(tb, json.Unmarshal(content, &cases))
	require.NotEmpty(tb, cases)
	return ranker, cases
}

func requireScores(tb testing.TB, ranker *Ranker, cases []scored, int16Math bool) {
	tolerance := 1e-5
	if int16Math {
		tolerance = 1e-3
	}
	for _, c := range cases {
		scores := make([]float32, len(c.Scores))
		require.NoError(tb, ranker.Score(scores, &c.Batch))
		require.InDeltaSlice(tb, c.Scores, scores, tolerance)
	}
}

func TestFixturesGiveTheScoresOfPyTorchWithNoAllocation(t *testing.T) {
	for _, int16Math := range []bool{false, true} {
		ranker, cases := open(t, "testdata", int16Math)
		requireScores(t, ranker, cases, int16Math)
		for _, c := range cases {
			testkit.RequireNoAllocation(t, func() error { return ranker.Score(c.Scores, &c.Batch) })
		}
	}
}

func post(ranker *Ranker, body []byte) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	ranker.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/score", bytes.NewReader(body)))
	return response
}

func TestManyGoroutinesShareTheHandler(t *testing.T) {
	ranker, cases := open(t, "testdata", false)
	var callers sync.WaitGroup
	for i := range 64 {
		c := cases[i%len(cases)]
		body, err := json.Marshal(c.Batch)
		require.NoError(t, err)
		callers.Go(func() {
			for range 5 {
				var scores []float32
				assert.NoError(t, json.Unmarshal(post(ranker, body).Body.Bytes(), &scores))
				assert.InDeltaSlice(t, c.Scores, scores, 1e-5)
			}
		})
	}
	callers.Wait()
}

func TestABadRequestIsToldItsFault(t *testing.T) {
	ranker, _ := open(t, "testdata", false)
	const ids = `"users": [1], "history": {"offsets": [0]}, "tags": {"offsets": [0]}`
	for want, body := range map[string]string{
		`^items: .*ids\[0\] is 30,`:      `{"items": [30], ` + ids + `}`,
		`^users: .*1 ids for y's 2 rows`: `{"items": [1, 2], ` + ids + `}`,
		`^features: there are 1, not 16`: `{"items": [1], "features": [1], ` + ids + `}`,
		`unknown field "itmes"`:          `{"itmes": [1]}`,
		`4097 items, but the limit`:      `{"items": [` + strings.Repeat("1,", mostRows) + `1]}`,
		`too large`:                      strings.Repeat(" ", mostBytes+1),
	} {
		response := post(ranker, []byte(body))
		require.Equal(t, http.StatusBadRequest, response.Code)
		require.Regexp(t, want, response.Body.String())
	}
}

// BenchmarkScore takes turns over the batches in PACKMUL_TEST_RANKER, a folder that peers/ranker.py fills.
func BenchmarkScore(b *testing.B) {
	for _, int16Math := range []bool{false, true} {
		b.Run(fmt.Sprint("int16=", int16Math), func(b *testing.B) {
			ranker, cases := open(b, cmp.Or(os.Getenv("PACKMUL_TEST_RANKER"), "testdata"), int16Math)
			requireScores(b, ranker, cases, int16Math)
			for i := 0; b.Loop(); i++ {
				c := &cases[i%len(cases)]
				if err := ranker.Score(c.Scores, &c.Batch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
