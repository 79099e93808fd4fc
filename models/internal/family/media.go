package family

// otherMedia are the parts of a folder that take images and sound. They are neither loaded nor packed.
var otherMedia = []string{
	"vision_tower.", "audio_tower.", "visual.", "multi_modal_projector.",
	"embed_vision.", "embed_audio.", "vision_embedder.",
}

// mediaKeys name the tokens that hold their places in a prompt.
var mediaKeys = []string{"image_token_id", "image_token_index", "video_token_id", "audio_token_id"}

// textOf returns the family of the folders that have a text model of some type beside those parts.
func textOf(modelType string, describe func(*config) *Description) func(*config) *Description {
	return func(c *config) *Description {
		text := &config{Settings: c.Nested("text_config"), tensors: c.tensors}
		require(text, "model_type", modelType)
		text.refuseQuantized()
		d := describe(text)
		text.finish(d)
		d.Spare = append(d.Spare, otherMedia...)
		d.Tied = d.Tied || get(c, "tie_word_embeddings", false)
		for _, key := range mediaKeys {
			if c.IsSet(key) {
				d.MediaTokens = append(d.MediaTokens, get(c, key, 0))
			}
		}
		return d
	}
}
