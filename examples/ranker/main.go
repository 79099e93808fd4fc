// Ranker serves a model that was trained in PyTorch. docs/your-model.md walks through it.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"
)

// These limits bound the memory that one request can take.
const mostBytes, mostRows = 4 << 20, 4096

func main() {
	path := flag.String("model", "ranker.safetensors", "the `file` that model.py saved")
	address := flag.String("listen", "127.0.0.1:8080", "the `address` to serve on")
	int16Math := flag.Bool("int16-math", false,
		"multiply in 16-bit integers, which is faster and as accurate as float16")
	flag.Parse()
	ranker, err := Load(*path, *int16Math)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("POST a batch to http://%s/score", listener.Addr())
	http.Handle("POST /score", ranker)
	service := http.Server{ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second}
	log.Fatal(service.Serve(listener))
}

// ServeHTTP takes a Batch as JSON, and answers with a list of scores. It needs no lock.
func (r *Ranker) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	answer, err := r.answer(http.MaxBytesReader(w, request.Body, mostBytes))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(answer) // which fails only if the client has gone
}

func (r *Ranker) answer(body io.Reader) ([]byte, error) {
	var batch Batch
	parser := json.NewDecoder(body)
	parser.DisallowUnknownFields()
	if err := parser.Decode(&batch); err != nil {
		return nil, err
	}
	if len(batch.Items) > mostRows {
		return nil, fmt.Errorf("there are %d items, but the limit is %d", len(batch.Items), mostRows)
	}
	scores := make([]float32, len(batch.Items))
	if err := r.Score(scores, &batch); err != nil {
		return nil, err
	}
	return json.Marshal(scores)
}
