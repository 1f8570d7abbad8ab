package sandbox

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSettingsKeepRegistriesAndLoseTokens(t *testing.T) {
	for name, c := range map[string]struct{ text, kept, registries string }{
		".npmrc": {
			text: "registry=https://me:SECRET@npm.test/\n@auth:registry = http://localhost:4873\n//npm.test/:_authToken=SECRET\n_auth = \"SECRET\"\n" +
				"  //npm.test/:_password=SECRET\n; old: SECRET\nignore-scripts=true\ninit-author-url=https://me.test\nhttps-proxy=http://proxy.test\n",
			kept: "ignore-scripts=true", registries: "npm.test:443 localhost:4873",
		},
		".yarnrc": {text: "registry \"https://npm.test\"\n\"//npm.test/:_authToken\" \"SECRET\"\n", kept: "registry", registries: "npm.test:443"},
		".yarnrc.yml": {
			text: "npmScopes:\n  auth:\n    npmRegistryServer: https://npm.test\n    npmAuthIdent: me:SECRET\n    npmAuthToken: >-\n      SECRET\nhttpsProxy: http://proxy.test\n",
			kept: "auth:", registries: "npm.test:443",
		},
		".bunfig.toml": {text: "[install.scopes]\nx = {token = 'SECRET', url = 'https://npm.test'}\n", kept: "url", registries: "npm.test:443"},
		".config/pip/pip.conf": {
			text: "[global]\nindex-url = https://me:SECRET@a.test/simple\nextra-index-url =\n    https://SECRET@b.test:8443/simple?x=1\ntimeout: 9\nproxy = http://proxy.test\n",
			kept: "timeout: 9", registries: "a.test:443 b.test:8443",
		},
		".config/uv/uv.toml": {text: "[[index]]\nurl = 'https://a.test'\npassword = 'SECRET'\n", kept: "[[index]]", registries: "a.test:443"},
		goSettings():         {text: "GOPROXY=https://me:SECRET@a.test,https://b.test|direct\nGOFLAGS=-mod=mod\n", kept: "GOFLAGS", registries: "a.test:443 b.test:443"},
		".cargo/config.toml": {
			text: "[registries.corp]\nindex = 'sparse+https://a.test/'\ntoken = '''\nSECRET'''\n[env]\nAPI_KEY = {value = 'SECRET'}\n[build]\njobs = 2\n[http]\nproxy = 'proxy.test'\n",
			kept: "jobs = 2", registries: "a.test:443",
		},
		".condarc":                 {text: "channels:\n- https://a.test/t/ab-SECRETSECRETSECRET/org\n", kept: "/org", registries: "a.test:443"},
		".config/mise/config.toml": {text: "[tools]\nnode = '22'\n[env]\nDATABASE = 'SECRET'\n[tasks.deploy]\nrun = 'deploy SECRET'\n", kept: "node"},
		".gradle/gradle.properties": {
			text: "org.gradle.jvmargs=-Xmx1g\ndbUrl=jdbc:mysql://db.test/a?password=SECRET\nmaps=SECRET\nsystemProp.sonar.login=SECRET\nsigning=a\\\nSECRET\nsystemProp.https.proxyPassword=SECRET\nsystemProp.https.proxyHost=proxy.test\n",
			kept: "-Xmx1g",
		},
		".m2/settings.xml": {
			text: "<settings><!-- SECRET --><servers><server><id>a</id><value>SECRET</value></server></servers><proxies><proxy><host>proxy.test</host></proxy></proxies>\n" +
				"<mirror>\n<url>https://a.test/m</url>\n</mirror><sonar.token>SECRET</sonar.token></settings>",
			kept: "</mirror></settings>", registries: "a.test:443",
		},
	} {
		file := settingsFiles[slices.IndexFunc(settingsFiles, func(f settingsFile) bool { return f.name == name })]
		for variant, text := range map[string]string{"plain": c.text, "from Windows": "\uFEFF" + strings.ReplaceAll(c.text, "\n", "\r\n")} {
			t.Run(name+"/"+variant, func(t *testing.T) {
				copied := file.copyFor(text, true, false)
				assert.NotContains(t, copied, "SECRET")
				assert.NotContains(t, copied, "proxy.test")
				assert.Contains(t, copied, c.kept)
				var found []string
				for _, to := range registriesIn(copied) {
					found = append(found, to.String())
				}
				assert.Equal(t, c.registries, strings.Join(found, " "))
				assert.Contains(t, file.copyFor(text, true, true), "SECRET")
				assert.True(t, file.hasTokens(text))
				assert.False(t, file.hasTokens(copied))
			})
		}
	}
}

func TestWithoutPasswords(t *testing.T) {
	for text, want := range map[string]string{
		"https://me:a/b@a.test/x":                         "https://a.test/x",
		"https://me:a@b@a.test,https://T@b.test":          "https://a.test,https://b.test",
		"https://a.test:8443/@scope/x":                    "https://a.test:8443/@scope/x",
		"https://a.test/example.com/m/@v":                 "https://a.test/example.com/m/@v",
		"https://dl.cloudsmith.io/0123456789abcdef/o/":    "https://dl.cloudsmith.io/no-token/o/",
		"https://dl.cloudsmith.io/public/o/":              "https://dl.cloudsmith.io/public/o/",
		"jdbc:mysql://db.test/a?user=me&password=a&ssl=1": "jdbc:mysql://db.test/a?user=me&password=&ssl=1",
		"<u>jdbc:x://db.test/a?x=1&amp;password=a</u>":    "<u>jdbc:x://db.test/a?x=1&amp;password=</u>",
		"jdbc:sqlserver://db.test;password=a;x=1":         "jdbc:sqlserver://db.test;password=;x=1",
		"https://a.test/m?private_token=a,https://b.test": "https://a.test/m?private_token=,https://b.test",
		`-Xmx1g -Drepo.password="a b" -Dx=1`:              "-Xmx1g  -Dx=1",
	} {
		assert.Equal(t, want, withoutPasswords(text))
	}
}
