package transformer

// roberta describes XLM-R too.
func roberta(c *config) *Description {
	return robertaUnder(c, c.prefix("roberta."), c.size("pad_token_id", 1))
}

func robertaUnder(c *config, prefix string, padding int) *Description {
	d := bertUnder(c, prefix)
	d.padding = padding
	d.Context -= padding + 1
	d.classifier = []stageNames{{layerNames: layer(true, "classifier.dense"), tanh: true}, {layerNames: layer(true, "classifier.out_proj")}}
	return d
}
