package family

import "github.com/packmul/packmul/linear"

// roberta describes XLM-R too.
func roberta(c *config) *Description {
	padding := c.within("pad_token_id", 1, 0, largestSize)
	return likeRoBERTa(c, c.prefix("roberta."), padding).describeAlike(Pattern{})
}

func likeRoBERTa(c *config, prefix string, padding int) *stack {
	s := likeBERT(c, prefix)
	s.Embedding.FirstPosition = padding + 1
	s.Context -= padding + 1
	s.ClassifierStages = []Stage{
		{Dense: layer(true, "classifier.dense").Then(linear.Tanh)}, {Dense: layer(true, "classifier.out_proj")},
	}
	return s
}
