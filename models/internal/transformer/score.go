package transformer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/packmul/packmul/linear"
	"github.com/packmul/packmul/models/internal/family"
	"github.com/packmul/packmul/tensor"
)

// ScoreByTokens makes a reranker of a language model. Its one logit is that of yes as the next token, less that of
// no, which may be NoToken. Only those rows of the head are read.
func (m *Model) ScoreByTokens(yes, no int, opts linear.Options) error {
	if m.HeadName == "" || m.LogitCap != 0 {
		return errors.New("scoring by tokens needs a language model that has no final_logit_softcapping")
	}
	head, err := m.Source(m.headWeight(m.Has))
	if err != nil {
		return err
	}
	if yes < 0 || no < family.NoToken || max(yes, no) >= head.Rows() || head.Cols() != m.Width {
		return fmt.Errorf("the model's head is %d×%d, and cannot score by the tokens %d and %d",
			head.Rows(), head.Cols(), yes, no)
	}
	rows := tensor.New(tensor.Float32, 2, m.Width)
	err = head.ReadRows(Rows(rows, 0, 1), yes)
	if no != family.NoToken {
		err = cmp.Or(err, head.ReadRows(Rows(rows, 1, 1), no))
	}
	for i, value := range Row(rows, 1) {
		Row(rows, 0)[i] -= value
	}
	if err := cmp.Or(m.CheckFiles(), err); err != nil {
		return err
	}
	layer, err := linear.New(Rows(rows, 0, 1), nil, &opts)
	if err != nil {
		return err
	}
	m.Classifier = []Stage{m.AddDense(layer)}
	m.Labels = []string{"LABEL_0"}
	m.ClassPooling = family.LastToken
	m.Padding = family.NoToken
	return nil
}
