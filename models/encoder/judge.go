package encoder

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/chat"
	"github.com/packmul/packmul/models/internal/checkpoint"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/models/internal/folder"
	"github.com/packmul/packmul/models/internal/tokenize"
	"github.com/packmul/packmul/models/internal/transformer"
)

// judging is how a decoder reranks or classifies.
type judging struct {
	// byTokens says that the score is the logit of one token against another's, as Qwen3-Reranker's is.
	byTokens    bool
	hasMessages bool // whether texts go through the chat template
	variables   map[string]json.RawMessage

	judge *chat.Judge // nil: texts go through no template
}

func (j *judging) readJudging(c *checkpoint.Checkpoint, m *modules, module *folder.Settings) {
	isChat := !m.isListed && chat.IsIn(c.Folder) && len(c.Labels)+len(c.TokenLabels) == 0
	j.byTokens = m.scoresByTokens() || isChat
	if !j.byTokens && len(c.Labels) == 0 {
		return
	}
	modalities := module.Nested("modality_config")
	j.hasMessages = modalities.IsSet("message")
	if !modalities.Exists {
		j.hasMessages = j.byTokens && chat.IsIn(c.Folder) || chat.NamesPairs(c.Folder)
	}
	folder.Require(modalities.Nested("message"), "format", "flat", "auto")
	own := module.Nested("processing_kwargs").Nested("chat_template")
	folder.Require(own, "restore_suffix", true)
	own.RefuseUnread(notVariables, "that cannot be followed")
	j.variables = folder.Get[folder.Members](module.Nested("processing_kwargs"), "chat_template", nil)
}

// notVariables are the arguments of apply_chat_template that do not just go to the template.
var notVariables = folder.Neutral{
	"chat_template": nil, "max_length": nil, "messages": nil, "tools": nil,
	"continue_final_message": {"false"}, "truncation": {"true"},
}

func (p *pipeline) readJudge(c *checkpoint.Checkpoint, words *tokenize.Tokenizer) (err error) {
	if p.hasMessages {
		p.judge, err = chat.NewJudge(chat.FromFolder(c.Folder, words), p.variables, p.roles[plain].prompt)
	}
	return err
}

// scoreByTokens gives the model its classifier.
func scoreByTokens(model *transformer.Model, m *modules, words *tokenize.Tokenizer, layers linear.Options) error {
	if !m.isListed {
		yes, no := idOf(words, "yes"), idOf(words, "no")
		if yes == family.NoToken || no == family.NoToken {
			return errors.New(`the model would rerank by its tokens "yes" and "no", and it lacks them`)
		}
		return model.ScoreByTokens(yes, no, layers)
	}
	s := requiredSettings(m.root.Sub(m.rest[0].Path))
	yes, no := folder.Get(s, "true_token_id", family.NoToken), folder.Get(s, "false_token_id", family.NoToken)
	folder.Require(s, "module_input_name", "causal_logits")
	s.RefuseTheRest()
	return cmp.Or(s.Err(), model.ScoreByTokens(yes, no, layers))
}

func idOf(words *tokenize.Tokenizer, token string) int {
	for id := range words.Size() {
		if words.Token(id) == token {
			return id
		}
	}
	return family.NoToken
}
