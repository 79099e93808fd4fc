package server

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/packmul/packmul/models/decoder"
)

func serveChat(x *exchange, body *fields) error {
	g, err := readChat(body)
	if err != nil {
		return err
	}
	return x.generate(g, &chatForm{}, "chatcmpl-")
}

func serveCompletion(x *exchange, body *fields) error {
	g, err := readCompletion(body)
	if err != nil {
		return err
	}
	return x.generate(g, &completionForm{}, "cmpl-")
}

// A mailbox lets an answer end, and free its place, however slowly its client reads.
type mailbox struct {
	mu      sync.Mutex
	tokens  []decoder.Token
	err     error
	arrived chan struct{}
}

func (m *mailbox) put(token decoder.Token, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = err
	if err == nil {
		m.tokens = append(m.tokens, token)
	}
	select {
	case m.arrived <- struct{}{}:
	default:
	}
}

// take waits for some tokens or an error.
func (m *mailbox) take() (tokens []decoder.Token, err error) {
	for len(tokens) == 0 && err == nil {
		<-m.arrived
		m.mu.Lock()
		tokens, err = m.tokens, m.err
		m.tokens = nil
		m.mu.Unlock()
	}
	return tokens, err
}

func (x *exchange) generate(g generation, f form, idStart string) error {
	if x.model.decoder == nil {
		return badRequest("model", "the model %q is an encoder, and cannot generate", x.model.name)
	}
	g.Scope = x.scope
	r := responder{x, g, f, response{ID: idStart + rand.Text(), Created: x.started.Unix(), Model: x.model.name}}
	if g.streams {
		return r.stream()
	}
	var tokens []decoder.Token
	for token, err := range x.model.decoder.Stream(x.request.Context(), g.Request) {
		if err != nil {
			return err
		}
		tokens = append(tokens, token)
		x.note(tokens[len(tokens)-1:])
	}
	whole := r.responseFor(tokens)
	whole.Usage = &x.usage
	return x.reply(whole)
}

// note counts some tokens.
func (x *exchange) note(tokens []decoder.Token) {
	if x.usage.Completion == 0 {
		x.firstToken = time.Since(x.started)
	}
	x.usage.Completion += len(tokens)
	if result := tokens[len(tokens)-1].Result; result != nil {
		x.usage.Prompt = len(result.PromptIDs)
		x.usage.Total = x.usage.Prompt + x.usage.Completion
		x.usage.Details = &promptDetails{Cached: result.Reused}
	}
}

type responder struct {
	*exchange
	generation
	form form
	head response
}

func (r *responder) responseFor(tokens []decoder.Token) response {
	whole := r.head
	whole.Object = r.form.object(r.streams)
	whole.Choices = []choice{r.form.choiceOf(tokens, r)}
	if result := tokens[len(tokens)-1].Result; result != nil {
		whole.Choices[0].FinishReason = new(finishReason(result))
	}
	return whole
}

// stream sends nothing before the first token, so that a bad request still gets its status.
func (r *responder) stream() error {
	ctx, cancel := context.WithCancel(r.request.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	box := mailbox{arrived: make(chan struct{}, 1)}
	running.Go(func() {
		for token, err := range r.model.decoder.Stream(ctx, r.Request) {
			if err != nil || token.Result != nil {
				r.leaveQueue()
			}
			box.put(token, err)
		}
	})
	for {
		tokens, failure := box.take()
		for i := range tokens {
			r.note(tokens[i : i+1])
			if err := r.send(r.responseFor(tokens[i : i+1])); err != nil {
				return err
			}
			if tokens[i].Result != nil {
				return r.endStream()
			}
		}
		if failure != nil {
			return failure
		}
		r.flush()
	}
}

func (r *responder) endStream() error {
	if r.streamsUsage {
		last := r.head
		last.Object = r.form.object(true)
		last.Choices = []choice{}
		last.Usage = &r.usage
		if err := r.send(last); err != nil {
			return err
		}
	}
	return r.write([]byte("data: [DONE]\n\n"))
}
