package proc

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func write(c *Capture, text string) { _, _ = c.Write([]byte(text)) }

func TestMask(t *testing.T) {
	m := NewMasker([]string{"", "abcdef", "defghi", `p"ss <w>`})
	for text, want := range map[string]string{
		"nothing":                "nothing",
		"x abcdef y abcdef":      "x [masked] y [masked]",
		"abcdefghi":              "[masked]",
		`{"v":"p\"ss <w>"}`:      `{"v":"[masked]"}`,
		"?v=p%22ss+%3Cw%3E&next": "?v=[masked]&next",
	} {
		assert.Equal(t, want, m.String(text))
	}
	assert.Equal(t, "abcdef", (*Masker)(nil).String("abcdef"))
}

func TestCaptureMasksAlikeHoweverTheTextIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secrets := rapid.SliceOfN(rapid.StringMatching("[xy]{1,5}"), 0, 3).Draw(t, "secrets")
		m := NewMasker(secrets)
		var live bytes.Buffer
		c, whole := NewCapture(1<<20, m, &live), ""
		for _, piece := range rapid.SliceOf(rapid.StringMatching("[xyz]{0,6}")).Draw(t, "pieces") {
			write(c, piece)
			whole += piece
			require.Equal(t, m.String(whole), string(c.Bytes()))
		}
		write(c, "\n")
		require.Equal(t, m.String(whole+"\n"), live.String())
		for _, secret := range secrets {
			require.NotContains(t, live.String(), secret)
		}
	})
}

func TestCaptureKeepsBothEndsAndCountsTheRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(0, 40).Draw(t, "limit")
		c, whole := NewCapture(limit, nil, nil), ""
		for _, piece := range rapid.SliceOf(rapid.StringMatching("[a-z€é]{0,30}")).Draw(t, "pieces") {
			write(c, piece)
			whole += piece
		}
		got := string(c.Bytes())
		require.True(t, utf8.ValidString(got))
		require.True(t, strings.HasSuffix(whole, c.Tail(7)))
		require.LessOrEqual(t, len(c.Tail(7)), 7)
		if len(whole) <= limit {
			require.Equal(t, whole, got)
			return
		}
		parts := strings.Split(got, "\n")
		head, tail := parts[0], parts[2]
		require.True(t, strings.HasPrefix(whole, head) && strings.HasSuffix(whole, tail))
		require.Equal(t, fmt.Sprintf("[... %d bytes cut ...]", len(whole)-len(head)-len(tail)), parts[1])
		require.InDelta(t, limit-2, len(head)+len(tail), 2)
	})
}

func TestCaptureCutsBetweenLinesAndBoundsLive(t *testing.T) {
	var live strings.Builder
	c := NewCapture(40, nil, &live)
	for i := range 100 {
		write(c, fmt.Sprintf("line %02d\n", i))
	}
	assert.Equal(t, "line 00\nline 01\n[... 768 bytes cut ...]\nline 98\nline 99\n", string(c.Bytes()))
	assert.Equal(t, "line 99\n", c.Tail(10))
	assert.True(t, strings.HasSuffix(live.String(), "line 19\n\n[... too much output to follow; its end is kept ...]\n"), live.String())
}

func TestCaptureTakesConcurrentWrites(t *testing.T) {
	c := NewCapture(1<<20, NewMasker([]string{"secret"}), nil)
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for range 500 {
				write(c, "a secret\n")
			}
		})
	}
	all.Wait()
	assert.Equal(t, strings.Repeat("a [masked]\n", 2000), string(c.Bytes()))
}

func TestAHugeLineLeavesMemoryFlat(t *testing.T) {
	c := NewCapture(64<<10, NewMasker([]string{"sk-key-0001"}), nil)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := newRunner(t).Run(t.Context(), Spec{Args: Shell("echo first; head -c 200000000 /dev/zero; echo last sk-key-0001"), Stdout: c})
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4<<20))
	assert.True(t, bytes.HasPrefix(c.Bytes(), []byte("first\n")))
	assert.Equal(t, "last [masked]\n", c.Tail(14))
}

func BenchmarkCapture(b *testing.B) {
	c := NewCapture(1<<20, NewMasker([]string{"sk-ant-0123456789abcdef", "ghp_0123456789abcdef", "a-database-password"}), nil)
	text := bytes.Repeat([]byte("ok  \tsome/package/with/tests\t0.012s and a message\n"), 1300)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		_, _ = c.Write(text)
	}
}
