package transformer

// roberta describes XLM-R too.
func roberta(c *config) *Description {
	padding := c.within("pad_token_id", 1, 0, largestSize)
	return likeRoBERTa(c, c.prefix("roberta."), padding).describeAlike(pattern{})
}

func likeRoBERTa(c *config, prefix string, padding int) *stack {
	s := likeBERT(c, prefix)
	s.embedding.firstPosition = padding + 1
	s.Context -= padding + 1
	s.classifier = []Stage{
		{dense: layer(true, "classifier.dense"), tanh: true}, {dense: layer(true, "classifier.out_proj")},
	}
	return s
}
