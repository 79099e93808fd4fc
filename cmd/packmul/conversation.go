package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/packmul/packmul/internal/files/text"
	"github.com/packmul/packmul/internal/files/textfile"
	"github.com/packmul/packmul/models/decoder"
)

var errCutShort = errors.New("the answer was cut short, so it does not fit the schema; raise -n or -ctx")

// A conversation keeps its messages in its request.
type conversation struct {
	model   *decoder.Model
	request decoder.Request
	in      *invocation
}

func (c *conversation) answerPipe() error {
	var message string
	read := make(chan error, 1)
	go func() {
		var err error
		message, err = textfile.ReadAll(c.in.stdin, textfile.MaxLineBytes)
		read <- err
	}()
	select {
	case <-c.in.ctx.Done():
		return c.in.ctx.Err()
	case err := <-read:
		if err != nil {
			return fmt.Errorf("the message cannot be read: %w", err)
		}
	}
	message = strings.TrimRight(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(message), "\n")
	switch {
	case strings.TrimSpace(message) == "":
		return errors.New("standard input has no message")
	case !utf8.ValidString(message) || strings.Contains(message, "\x00"):
		return errors.New("the message is not UTF-8 text; save it in that encoding")
	}
	return c.answer(c.in.ctx, message)
}

// talk answers each message. An interrupt stops an answer, and between answers it ends the conversation.
func (c *conversation) talk(signals <-chan os.Signal) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.in.ctx))
	defer cancel()
	input := newEditor(ctx, c.in.stdin, c.in.stderr, signals)
	fmt.Fprintln(c.in.stderr, "Ctrl-C stops an answer, /clear starts afresh, and Ctrl-D ends the conversation.")
	defer fmt.Fprintln(c.in.stderr)
	for {
		message, err := input.readMessage()
		switch command := strings.TrimSpace(message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil || command == "":
		case command == "/clear":
			isTurn := func(m decoder.Message) bool { return m.Role != "system" }
			c.request.Messages = slices.DeleteFunc(c.request.Messages, isTurn)
		default:
			err = c.answerUnlessStopped(ctx, message, signals)
		}
		if err != nil {
			return err
		}
	}
}

func (c *conversation) answerUnlessStopped(ctx context.Context, message string, signals <-chan os.Signal) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := make(chan error, 1)
	go func() { answered <- c.answer(ctx, message) }()
	select {
	case received := <-signals:
		cancel()
		<-answered
		if received == os.Interrupt {
			return nil
		}
		return context.Canceled
	case err := <-answered:
		if errors.Is(err, decoder.ErrTooLong) || errors.Is(err, errCutShort) { // another message may still fit
			fmt.Fprintln(c.in.stderr, text.Plain(err.Error()))
			return nil
		}
		return err
	}
}

// answer leaves out the oldest turns if the context is full. Half go at once, which leaves room for later answers.
func (c *conversation) answer(ctx context.Context, message string) error {
	all := c.request.Messages
	first := 0
	if len(all) > 0 && all[0].Role == "system" {
		first = 1
	}
	turns := (len(all) - first) / 2
	for kept := turns; ; kept /= 2 {
		history := slices.Concat(all[:first], all[len(all)-2*kept:])
		err := c.answerAfter(ctx, history, message, turns-kept)
		if kept == 0 || !errors.Is(err, decoder.ErrTooLong) {
			return err
		}
	}
}

// answerAfter streams an answer. The conversation keeps as much of it as came.
func (c *conversation) answerAfter(ctx context.Context, history []decoder.Message, message string, dropped int) error {
	request := c.request
	request.Messages = append(history, decoder.Message{Role: "user", Content: message})
	var answer strings.Builder
	var first time.Time
	var last decoder.Token
	var err error
	for last, err = range c.model.Stream(ctx, request) {
		if err == nil && first.IsZero() && dropped > 0 {
			fmt.Fprintf(c.in.stderr, "[the context is full, so the oldest turns are dropped: %d]\n", dropped)
		}
		if err == nil {
			first = cmp.Or(first, time.Now())
			answer.WriteString(last.Text)
			fmt.Fprint(c.in.stderr, text.Flowing(last.Reasoning))
			_, err = io.WriteString(c.in.stdout, text.Flowing(last.Text))
		}
		if err != nil {
			break
		}
	}
	if first.IsZero() {
		return err
	}
	c.request.Messages = append(request.Messages, decoder.Message{Role: "assistant", Content: answer.String()})
	fmt.Fprintln(c.in.stdout)
	if err == nil {
		c.report(last.Result, time.Since(first))
	}
	if err == nil && len(request.Schema) > 0 && last.Result.Ending != decoder.EndToken {
		return errCutShort
	}
	return err
}

func (c *conversation) report(r *decoder.Result, took time.Duration) {
	count := len(r.IDs)
	note := fmt.Sprintf("%d tokens, %.1f a second", count, float64(count-1)/max(took.Seconds(), 1e-3))
	if r.Guessed > 0 {
		note += fmt.Sprintf("; speculation guessed %d of them, for %.2f tokens a pass", r.Accepted, float64(count)/float64(count-r.Accepted))
	}
	if r.Ending != decoder.EndToken {
		note += "; cut short: " + string(r.Ending)
	}
	fmt.Fprintf(c.in.stderr, "[%s]\n", note)
}
