package confine

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSeatbeltProfileDeniesAllButTheListedPaths(t *testing.T) {
	const odd = `/Users/me/a") (allow default) ("`
	args := seatbeltArgs(newPathTree([]rule{{"/usr", readable}, {odd, writable}, {odd + "/key", hidden}, {"/usr/lib", readable}}), nil)
	profile := args[len(args)-1]
	assert.Equal(t, []string{"-D", "P0=/", "-D", "P1=" + odd, "-D", "P2=" + odd + "/key", "-D", "P3=/usr", "-p"}, args[:len(args)-1])
	assert.Regexp(t, `(?s)\(deny file-read-data \(subpath \(param "P0"\)\)\).*\(allow file-write\* \(subpath \(param "P1"\)\)\)`+
		`.*\(deny file-read-data \(subpath \(param "P2"\)\)\).*\(allow file-read-data \(subpath \(param "P3"\)\)\)\n\(deny file-write\*`+
		`.*\(allow file-read-data file-write\* \(literal "/dev/null"`, profile)
	assert.NotContains(t, profile, "Users")
	assert.Equal(t, strings.Count(profile, "("), strings.Count(profile, ")"))
}

func TestSeatbeltProfileClosesTheNetwork(t *testing.T) {
	assert.NotContains(t, networkProfile(nil), "deny")
	local := networkProfile(&Network{Ports: []Address{{Localhost, 5432}}})
	assert.Contains(t, local, "(deny network-outbound (remote ip))")
	assert.NotContains(t, local, "mDNSResponder")
	assert.NotContains(t, local, `"*:`)
	assert.NotRegexp(t, `allow[^(]*network-outbound[^(]*\(local`, local, "that would allow every connection")
	assert.Contains(t, networkProfile(&Network{Ports: []Address{{"db.internal", 5432}}}), `(allow network-outbound (remote tcp "*:5432"))`)
}
