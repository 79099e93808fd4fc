package encoder

import "context"

type (
	onTruncateKey struct{}
	onTokensKey   struct{}
	scopeKey      struct{}
	limitsKey     struct{}
)

// OnTruncate returns a context under which a call reports each text that it cuts to the model's limit, by its index.
// report runs on the caller's goroutine, before that text is computed, and may end the call by cancelling it.
func OnTruncate(ctx context.Context, report func(index int)) context.Context {
	return context.WithValue(ctx, onTruncateKey{}, report)
}

// OnTokens returns a context under which a call reports how many tokens the model reads for each text or pair.
// report runs on the caller's goroutine.
func OnTokens(ctx context.Context, report func(count int)) context.Context {
	return context.WithValue(ctx, onTokensKey{}, report)
}

// InScope returns a context whose calls belong to a scope, such as a user's name. When the model is busy, scopes take
// turns, however many calls each has.
func InScope(ctx context.Context, scope string) context.Context {
	return context.WithValue(ctx, scopeKey{}, scope)
}

// Limits cut the texts of one call shorter than the model's own limit does. A 0 sets none.
type Limits struct {
	Tokens       int // of a text or a pair, with the model's own
	SecondTokens int // of a pair's second text, such as a document that is reranked
}

// WithLimits returns a context under which Embed, Rerank, Classify and their like keep to some limits.
func WithLimits(ctx context.Context, limits Limits) context.Context {
	return context.WithValue(ctx, limitsKey{}, limits)
}

// limitsOf takes the model's own limit.
func limitsOf(ctx context.Context, own int) Limits {
	limits, _ := ctx.Value(limitsKey{}).(Limits)
	if limits.Tokens <= 0 || limits.Tokens > own {
		limits.Tokens = own
	}
	return limits
}
