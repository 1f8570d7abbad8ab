//go:build outside

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A browser is one tab of headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	path, err := exec.LookPath("chromium")
	require.NoError(t, err)
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1200, 900), chromedp.WSURLReadTimeout(waitTimeout),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	})
	ctx, cancel := context.WithTimeout(context.Background(), 3*waitTimeout)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b browser) eval(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	require.NoError(b.t, err)
	return text
}

// await waits until an element that the selector matches holds the text.
func (b browser) await(selector, text string) {
	b.t.Helper()
	holds := fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.textContent.includes(%q))", selector, text)
	for deadline := time.Now().Add(waitTimeout); b.eval(holds) != "true"; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("no %s holds %q:\n%s", selector, text, b.eval("document.body.innerText"))
		}
	}
}

func (b browser) click(selector string) {
	b.t.Helper()
	b.await("main:not(.settling) "+selector, "")
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func TestOutsideDashboardInChromium(t *testing.T) {
	s := newDashboardSite(t)
	s.serve()
	b := newBrowser(t)
	b.do(chromedp.Navigate(s.URL))
	b.await("#attention", "Nothing waits for you")

	// The page follows the fleet without being loaded again.
	b.eval("window.loadedOnce = true")
	s.landfall("daemon", "start")
	b.await(".request h3", markup)
	b.await("#top .state.landed", "driving")
	first := b.eval(`document.querySelector("[name=target]").value`)

	// An update keeps the typed text and the focus.
	b.do(chromedp.SendKeys(chromedp.CSS(".reject textarea"), "half a thought"))
	s.landfall("pause", "--stage", "release")
	b.await(".request", "The release stage")
	assert.Equal(t, "half a thought", b.eval("document.activeElement.value"))

	// Someone else sends the candidate back. The form in use keeps its sha, and is refused.
	s.landfall("reject", "S-1", "--reason", "again")
	b.await(".request.stale", first[:7])
	b.await(".request:not(.stale) .approve", "Approve")
	assert.Equal(t, "half a thought", b.eval("document.activeElement.value"))
	b.click(".stale .approve button")
	b.await(".notice.failed", first+" is not the candidate of S-1")
	assert.Empty(t, s.landfall("events", "--type", "approval", "--json"))

	// The new one is approved by keyboard, and lands.
	b.await("main:not(.settling)", "")
	b.do(chromedp.SendKeys(chromedp.CSS(".request:not(.stale) .approve button"), "\r"))
	b.await(".notice", "approved at the merge gate by Operator")
	b.await("#landed", "S-1")
	assert.Equal(t, "true", b.eval("window.loadedOnce"))

	b.do(chromedp.Navigate(s.URL + "story?id=S-1"))
	b.await("h1", markup)
	b.await(".diff .add", "code "+markup)
	b.await(".transcript", "said "+markup)
	assert.Equal(t, "0", b.eval(`document.querySelectorAll("main img, main script").length`))

	// No page is wider than a phone.
	b.do(chromedp.EmulateViewport(360, 740))
	for _, page := range []string{"", "stories", "timeline", "story?id=S-1", "plans", "release"} {
		b.do(chromedp.Navigate(s.URL + page))
		assert.Equal(t, "true", b.eval("document.documentElement.scrollWidth <= innerWidth"), page)
	}
}

func TestOutsideCompletionInRealShells(t *testing.T) {
	s := newDashboardSite(t)
	require.NoError(t, s.Story("S-2"))
	require.NoError(t, s.Commit("Queue"))
	for shell, script := range map[string]string{
		"bash": `. <(landfall completion bash); COMP_WORDS=(landfall story show ""); COMP_CWORD=3; _landfall; echo "${COMPREPLY[@]}"`,
		"fish": `landfall completion fish | source; complete -C 'landfall story show '`,
		// Zsh completes only in its line editor, which needs a terminal.
		"zsh": `zmodload zsh/zpty; zpty z zsh -fi
			zpty -w z 'autoload -U compinit; compinit -u -D; . <(landfall completion zsh); echo lo""aded'; zpty -r z seen '*loaded*'
			zpty -wn z $'landfall story show S-\t'; zpty -r z seen '*Story S-2*'; print -r -- $seen`,
	} {
		text, err := s.Run("timeout", "60", shell, "-c", script)
		require.NoError(t, err, shell)
		assert.Regexp(t, `(?s)S-1.*S-2`, text, shell)
	}
}
