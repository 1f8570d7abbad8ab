package proc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"
)

const (
	maskText = "[masked]"
	// minSecret is the minimum length of a secret. A shorter value is probably a setting, and masking it would garble
	// ordinary text.
	minSecret = 8
)

// A Masker replaces secret values in text. It is safe for concurrent use. A nil Masker masks nothing.
type Masker struct {
	mu    sync.RWMutex
	forms [][]byte
}

// NewMasker returns a Masker that knows these secrets.
func NewMasker(secrets []string) *Masker {
	m := new(Masker)
	m.Add(secrets...)
	return m
}

// Add masks each secret from now on: as it is, and as it appears in JSON and in URLs.
func (m *Masker) Add(secrets ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	forms := slices.Clone(m.forms)
	for _, secret := range secrets {
		secret = strings.TrimSpace(secret)
		if secret != "" {
			forms = append(forms, []byte(secret), []byte(url.QueryEscape(secret)), []byte(inJSON(secret, true)), []byte(inJSON(secret, false)))
		}
	}
	slices.SortFunc(forms, bytes.Compare)
	m.forms = slices.CompactFunc(forms, bytes.Equal)
}

// known returns every form of every secret. The caller must not change them.
func (m *Masker) known() [][]byte {
	if m == nil {
		return nil
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.forms
}

func inJSON(text string, escapeHTML bool) string {
	var out strings.Builder
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(escapeHTML)
	_ = enc.Encode(text) // a string always encodes
	return out.String()[1 : out.Len()-len("\"\n")]
}

// Mask returns text without secrets. The result may be text itself.
func (m *Masker) Mask(text []byte) []byte {
	spans := m.find(text, 0)
	if len(spans) == 0 {
		return text
	}
	var out []byte
	emitMasked(text, spans, false, func(p []byte) { out = append(out, p...) })
	return out
}

// String is Mask for a string.
func (m *Masker) String(text string) string { return string(m.Mask([]byte(text))) }

// A span is a stretch of text that secrets cover.
type span struct{ from, to int }

// find returns the spans to mask, in order. The first covered bytes are already known to be part of a secret.
// Overlapping secrets are merged into one span, so that no part of either shows.
func (m *Masker) find(text []byte, covered int) []span {
	var spans []span
	if covered > 0 {
		spans = append(spans, span{0, covered})
	}
	for _, secret := range m.known() {
		for at := 0; ; at++ {
			i := bytes.Index(text[at:], secret)
			if i < 0 {
				break
			}
			at += i
			spans = append(spans, span{at, at + len(secret)})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	merged := spans[:0]
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.from < merged[last].to {
			merged[last].to = max(merged[last].to, s.to)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// emitMasked emits text, with a mask in place of each span that starts in it. If continues is set, the first span's
// mask has been emitted already. It returns how far the last span reaches beyond the text.
func emitMasked(text []byte, spans []span, continues bool, emit func([]byte)) (beyond int) {
	at := 0
	for i, s := range spans {
		if i > 0 || !continues {
			if s.from >= len(text) {
				break
			}
			emit(text[at:s.from])
			emit([]byte(maskText))
		}
		at = s.to
	}
	if at < len(text) {
		emit(text[at:])
	}
	return max(at-len(text), 0)
}

// undecided returns the start of the longest suffix of text that is a proper prefix of a secret.
func (m *Masker) undecided(text []byte) int {
	first := len(text)
	for _, secret := range m.known() {
		for at := max(len(text)-len(secret)+1, 0); at < first; at++ {
			if text[at] == secret[0] && bytes.HasPrefix(secret, text[at:]) {
				first = at
			}
		}
	}
	return first
}

// A maskStream masks text that comes in pieces exactly as Mask would the whole.
// It holds back only what could be the start of a secret.
type maskStream struct {
	masker  *Masker
	held    []byte
	covered int // how much of held belongs to a span whose mask has been emitted
}

func (s *maskStream) write(p []byte, emit func([]byte)) {
	if len(s.held) > 0 {
		s.held = append(s.held, p...)
		p = s.held
	}
	cut := s.masker.undecided(p)
	s.covered = emitMasked(p[:cut], s.masker.find(p, s.covered), s.covered > 0, emit)
	s.held = append(s.held[:0], p[cut:]...)
}

// rest returns what the stream would still emit if it ended now.
func (s *maskStream) rest() (out []byte) {
	emitMasked(s.held, s.masker.find(s.held, s.covered), s.covered > 0, func(p []byte) { out = append(out, p...) })
	return out
}
