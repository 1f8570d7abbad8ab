package proxy

import (
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests make no connection.

func TestHostsMatch(t *testing.T) {
	for entry, links := range map[string]map[string]bool{
		"Example.com": {
			"https://example.com": true, "https://EXAMPLE.com./a": true, "http://example.com": false, "https://example.com:8443": false, "https://a.example.com": false,
			"https://example.com.evil.test": false, "https://example.com@evil.test": false,
		},
		"*.example.com":      {"https://a.b.example.com": true, "https://example.com": false, "https://badexample.com": false},
		"example.com:8443":   {"https://example.com:8443": true, "https://example.com": false},
		"10.1.2.3:80":        {"http://10.1.2.3": true, "http://[::ffff:10.1.2.3]": true},
		"[2001:db8::1]:8443": {"https://[2001:DB8:0::1]:8443": true},
	} {
		host, err := ParseHost(entry)
		require.NoError(t, err)
		for link, want := range links {
			to, ok := AddressOf(link)
			require.True(t, ok, link)
			assert.Equal(t, want, host.Matches(to), "%s: %s", entry, link)
		}
	}
}

func TestBadEntriesSayWhatToWrite(t *testing.T) {
	for _, entry := range []string{"", "*", "https://example.com", "example.com/path", "a b", "a.*.com", "example.com:0", "example.com:https", "localhost:80", "127.0.0.2", "169.254.169.254"} {
		_, err := ParseHost(entry)
		assert.NotEmpty(t, errors.FlattenHints(err), entry)
	}
	for _, entry := range []string{"", "0", "65536", "-1", "db.test", "db.test:", "*.test:1", "[2001:db8::1]:5432", "a\nb:1", "5432-5440"} {
		_, err := ParsePort(entry)
		assert.NotEmpty(t, errors.FlattenHints(err), entry)
	}
}

func TestPortsHaveOneSpelling(t *testing.T) {
	for entry, want := range map[string]string{
		"5432": "localhost:5432", "127.0.0.1:5432": "localhost:5432", "[::1]:5432": "localhost:5432", "DB.test:1": "db.test:1", "10.0.0.5:1": "10.0.0.5:1",
	} {
		to, err := ParsePort(entry)
		require.NoError(t, err)
		assert.Equal(t, want, to.String())
	}
}

func TestLocalAddressesAreRefused(t *testing.T) {
	for _, address := range []string{
		"127.0.0.1", "127.8.9.10", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0", "0.1.2.3", "[::]", "169.254.169.254", "[::ffff:169.254.169.254]",
		"[fe80::1%eth0]", "[fd00:ec2::254]", "100.100.100.200", "168.63.129.16", "224.0.0.1", "255.255.255.255", "unreadable",
	} {
		assert.ErrorIs(t, checkResolved(address+":80"), errLocal, address)
	}
	for _, address := range []string{"192.0.2.1", "10.0.0.5", "192.168.1.1", "[2001:db8::1]", "[fd12::1]"} {
		assert.NoError(t, checkResolved(address+":443"), address)
	}
}
