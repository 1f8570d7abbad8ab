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

func TestSecrets(t *testing.T) {
	assert.ElementsMatch(t,
		[]string{"sk-key-0001", "gh-token-01", "pg-password", "/starts/with+slash", "p%40ssword1", "p@ssword1", "app:app@", "a-token-as-the-user"},
		Secrets([]string{
			"ANTHROPIC_API_KEY=sk-key-0001", "GH_TOKEN=gh-token-01", "PGPASSWORD=pg-password", "AWS_SECRET_ACCESS_KEY=/starts/with+slash",
			"DATABASE_URL=postgres://app:p%40ssword1@db/app", "CACHE=redis://app:app@cache", "BUS=nats://one,nats://a-token-as-the-user@two",
			"SHORT_TOKEN=1", "PWD=/no/such/folder", "SSH_AUTH_SOCK=/run/agent.sock", "TOKEN_FILE=some/token/file", "TLS_KEY=" + t.TempDir(),
			"GIT_AUTHOR_NAME=Some Author", "KEYBOARD=dvorak-intl", "MAX_OUTPUT_TOKENS=10000000", "REMOTE=ssh://git@host/a@b",
		}))
}

func TestSecretsInFilesAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string][]string{
		"\ufeffAPI_KEY=sesame-1\r\nPORT=sesame-2\r\n":                                                    {"sesame-1"},
		"export API_KEY = 'sesame #1' # old\nstray line":                                                 {"sesame #1"},
		"API_KEY=open sesame\t# old\n# TOKEN=sesame$NAME#1":                                              {"open sesame", "sesame$NAME#1"},
		"API_KEY=\nTOKEN=\"sesame\nline two\"\n":                                                         {"sesame\nline two"},
		`PRIVATE_KEY="open\nsesame"`:                                                                     {"open\nsesame", `open\nsesame`},
		"API_KEY=[sesame-1\nTOKEN={sesame-2} # old":                                                      {"[sesame-1", "{sesame-2}"},
		"API_KEY=`sesame-1`":                                                                             {"`sesame-1`", "sesame-1"},
		"DATABASE_URL=postgres://app:sesame-1@db/app":                                                    {"sesame-1"},
		"//localhost:4873/:_authToken=sesame-1":                                                          {"sesame-1"},
		"db:\n  password: sesame-1\n  user: somebody-else\n":                                             {"sesame-1"},
		"db:\n  key: |-\n    -----BEGIN KEY-----\n    sesame-1\n\n    sesame-2\n  user: somebody-else\n": {"sesame-1", "sesame-2"},
		`{"db": {"user":"somebody-else","token":"sesame-1"}}`:                                            {"sesame-1"},
	} {
		assert.Equal(t, want, Secrets(ParseSettings(text)), "%q", text)
	}
}
