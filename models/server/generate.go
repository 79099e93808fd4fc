package server

import (
	"context"
	"sync"
	"time"

	"github.com/packmul/packmul/models/decoder"
)

// A form is how one endpoint writes an answer.
type form interface {
	// add takes each token, and the last one ends the response.
	add(decoder.Token) error
	// sendFailure ends a stream that has begun.
	sendFailure(*failure)
}

func serveChat(x *exchange, body *fields) error {
	g, err := readChat(body, x.model.decoder.Info())
	if err != nil {
		return err
	}
	return x.generate(g, newChoiceForm(x, g, &chatChoices{}, "chatcmpl-"))
}

func serveCompletion(x *exchange, body *fields) error {
	c, err := readCompletion(body, x.model.decoder.Info())
	if err != nil {
		return err
	}
	choices := &completionChoices{}
	if c.echoes {
		if err := choices.echo(x, c.generation); err != nil {
			return err
		}
	}
	f := newChoiceForm(x, c.generation, choices, "cmpl-")
	if c.hasNoAnswer {
		return f.write(nil, &decoder.Result{Ending: decoder.TokenLimit})
	}
	return x.generate(c.generation, f)
}

func serveResponse(x *exchange, body *fields) (err error) {
	f := &responseForm{exchange: x, outcome: newOutcome(x, body)}
	x.form = f
	f.generation, err = readResponse(body, x.model.decoder.Info())
	if err != nil {
		return err
	}
	return x.generate(f.generation, f)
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

// generate sends nothing before the first token, so that a bad request still gets its status.
func (x *exchange) generate(g generation, f form) error {
	g.Scope = x.scope
	ctx, cancel := context.WithCancel(x.request.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	box := mailbox{arrived: make(chan struct{}, 1)}
	running.Go(func() {
		for token, err := range x.model.decoder.Stream(ctx, g.Request) {
			if err != nil || token.Result != nil {
				x.leaveQueue()
			}
			box.put(token, err)
		}
	})
	for {
		tokens, failure := box.take()
		for _, token := range tokens {
			x.note(token)
			if err := f.add(token); err != nil || token.Result != nil {
				return err
			}
		}
		if failure != nil {
			return failure
		}
		x.flush()
	}
}

// cacheBlock is the unit in which a decoder's prompts share their start.
const cacheBlock = 64

// note counts a token.
func (x *exchange) note(token decoder.Token) {
	if x.usage.Completion == 0 {
		x.firstToken = time.Since(x.started)
	}
	x.usage.Completion++
	if token.Result == nil {
		return
	}
	x.usage.Prompt = len(token.Result.PromptIDs)
	x.usage.Total = x.usage.Prompt + x.usage.Completion
	x.usage.Details = &promptDetails{Cached: token.Result.Reused}
	if !x.hasKey { // others may share its address, and must not learn that they have guessed a short prompt
		x.usage.Details.Cached -= token.Result.Reused % cacheBlock
	}
}
