package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/packmul/packmul/models/internal/folder"
)

// A fetch is one call.
type fetch struct {
	model
	Options
	cache  cache
	client *client
	commit string // that is being downloaded
}

func (f *fetch) run(ctx context.Context) (string, error) {
	cached := f.cache.commitOf(f.revision)
	if cached != "" && (!f.Refresh || f.client.offline) && f.cache.isComplete(cached, f.SkipWeights) {
		return f.cache.snapshot(cached), nil
	}
	// Python may have left only some of the files, and often only the server knows whether others exist.
	lack := f.lackOf(ctx, cached, nil)
	if f.client.offline && lack != nil {
		return "", fmt.Errorf("HF_HUB_OFFLINE is set, and the cache in %s does not hold all of it (%v): %w; "+
			"unset that to download it", f.cache.dir, lack.Error(), fs.ErrNotExist)
	}
	if f.client.offline {
		return f.cache.snapshot(cached), nil
	}
	l, err := f.listing(ctx, cached, lack == nil)
	if err == nil {
		err = f.complete(ctx, l, cached)
	}
	if err == nil {
		return f.cache.snapshot(l.commit), nil
	}
	if l.commit == cached && cached != "" {
		lack = f.lackOf(ctx, cached, l.files)
	}
	isOutOfReach := errors.As(err, new(transient)) || errors.Is(err, fs.ErrNotExist)
	if lack == nil && (isDenied(err) || isOutOfReach && !f.Refresh) {
		return f.cache.snapshot(cached), nil
	}
	return "", err
}

var errMoved = refusal{"the server no longer has the cached commit", fs.ErrNotExist}

// listing keeps to the cached commit, unless it is asked to refresh, or that can be neither used nor completed.
func (f *fetch) listing(ctx context.Context, cached string, isUsable bool) (listing, error) {
	if cached != "" && !f.Refresh {
		l, err := f.client.list(ctx, model{f.repository, cached}, isUsable)
		if err == nil && l.commit != cached {
			l, err = listing{}, errMoved
		}
		if err == nil || !errors.As(err, new(refusal)) {
			return l, err
		}
		// Some mirrors know commits only by their branches.
		l, branchErr := f.client.list(ctx, f.model, isUsable)
		if isUsable && (branchErr != nil || l.commit != cached) {
			return listing{}, err
		}
		return l, branchErr
	}
	return f.client.list(ctx, f.model, false)
}

func (f *fetch) chooser(commit string, files []string, get func(context.Context, string) error) *chooser {
	return &chooser{
		files:        files,
		snapshot:     folder.Open(f.cache.snapshot(commit)),
		skipsWeights: f.SkipWeights,
		get:          get,
	}
}

// complete downloads what a commit's snapshot lacks, and only then points the revision at it.
func (f *fetch) complete(ctx context.Context, l listing, cached string) error {
	f.commit = l.commit
	c := f.chooser(l.commit, l.files, f.download)
	err := c.getModel(ctx)
	if errors.Is(err, errOnlyPickle) {
		return fmt.Errorf("%w; %s, or load it in transformers, call save_pretrained, and give that folder",
			err, f.client.convertedCopy(ctx, f.repository))
	}
	if err != nil {
		return err
	}
	absent := slices.DeleteFunc(append(c.decisive(), folder.ModuleList), func(name string) bool {
		return c.has(".", name)
	})
	err = f.cache.record(l.commit, c.chosen, absent, !f.SkipWeights)
	// A commit without its weights must not take the place of one that works.
	losesWeights := f.SkipWeights && f.cache.hasWeights(cached) && !f.cache.isComplete(l.commit, false)
	if err == nil && !losesWeights {
		err = f.cache.point(f.revision, l.commit)
	}
	if isDenied(err) {
		return nil // a read-only cache that has every file serves all the same
	}
	return err
}

// lackOf says why a snapshot cannot serve as it is, or returns nil. published lists the commit's files, if they are
// known.
func (f *fetch) lackOf(ctx context.Context, commit string, published []string) error {
	if commit == "" {
		return errors.New("it has no such revision")
	}
	c := f.chooser(commit, f.cache.filesOf(commit), func(_ context.Context, name string) error {
		if !f.cache.isWhole(commit, name) {
			return fmt.Errorf("its %s is cut short", name)
		}
		return nil
	})
	if err := c.getModel(ctx); err != nil {
		return err
	}
	if !c.has(c.own, folder.Tokenizer) && !c.has(c.own, "vocab.txt") && !c.has(c.own, "vocab.json") {
		return errors.New("it has no tokenizer")
	}
	for _, name := range c.decisive() {
		if published == nil && c.snapshot.IsUnaccounted(name) {
			return fmt.Errorf("it has no %s, and does not say that the model has none", name)
		}
	}
	others := []string{path.Join(c.own, folder.AdapterConfig), path.Join(c.own, folder.ChatTemplate)}
	for _, name := range slices.Concat(c.decisive(), others) {
		if slices.Contains(published, name) && !c.has(".", name) {
			return fmt.Errorf("it has no %s", name)
		}
	}
	return nil
}
