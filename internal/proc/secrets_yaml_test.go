package proc

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSecretsInYAML(t *testing.T) {
	for _, text := range []string{
		"key: &shared |\n  open-sesame\n",
		"key: !!binary |\n  open-sesame\n",
		"- password: &shared !!str open-sesame\n",
		"token:\n  open-sesame\nname:\n  public-name\n",
		"config: |\n  tls_key: |\n    open-sesame\n  name: public-name\n",
		"secrets:\n  # a comment\n  database:\n    name: public-name\n    key: open-sesame\n  files:\n    - public-name\n",
	} {
		assert.Equal(t, []string{"open-sesame"}, Secrets(ParseSettings(text)), "%q", text)
	}
	assert.Equal(t, []string{"!open-sesame"}, Secrets(ParseSettings("key: !open-sesame # no tag\n")))
}
