package gitexec

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

// signWith makes a script the signing program.
func (f *fixture) signWith(script string) {
	f.sh(`printf '#!/bin/sh\n%s\n' '` + script + `' >.git/sign; chmod +x .git/sign; git config gpg.program "$PWD/.git/sign"; git config commit.gpgSign yes`)
}

const fakeSigner = `cat >/dev/null; printf "\n[GNUPG:] SIG_CREATED \n" >&2; echo -----BEGIN PGP SIGNATURE-----`

func TestSignRangeSignsEachCommitOnceAndKeepsItsAuthor(t *testing.T) {
	ctx, f := t.Context(), newFixture(t, files{"a": "1"})
	base := f.trunkTip()
	f.sh(`git commit -q --allow-empty -m One --author 'Ann <ann@example.com>' --date '2001-02-03T04:05:06+0700'; git commit -q --allow-empty -m Two`)
	head := f.trunkTip()
	require.Equal(t, head, must(f.SignRange(ctx, base, head, nil)), "git's config does not ask for it")

	f.signWith(fakeSigner)
	signed := must(f.SignRange(ctx, base, head, nil))

	originals := must(f.Log(ctx, LogOptions{From: base, To: head}))
	for i, commit := range must(f.Log(ctx, LogOptions{From: base, To: signed})) {
		assert.True(t, commit.signed)
		assert.True(t, commit.IsCopyOf(originals[i]))
	}
	assert.Equal(t, signed, must(f.SignRange(ctx, base, signed, nil)))
}

func TestASignerThatWaitsIsGivenUp(t *testing.T) {
	defer func(was time.Duration) { signTimeout = was }(signTimeout)
	signTimeout = 100 * time.Millisecond
	f := newFixture(t, files{"a": "1"})
	f.signWith("exec sleep 600")
	tip := must(f.Commit(t.Context(), f.trunkTip()))

	_, err := f.WriteSigned(t.Context(), Commit{Tree: tip.Tree, Parents: []events.SHA{tip.SHA}, Message: "Next"})

	require.ErrorIs(t, err, ErrCannotSign)
	assert.ErrorContains(t, err, "waiting for a touch or a confirmation")
}

func TestSyncSignsTheCommitsThatItReplays(t *testing.T) {
	f := newFixture(t, files{"a": "1", "b": "1"})
	f.sh("echo mine >a")
	f.land(files{"a": "2"})
	f.sh("git checkout -q a; echo mine >b; git commit -qam Mine")
	f.signWith(fakeSigner)

	must(f.Sync(t.Context(), trunk))

	tip := must(f.Commit(t.Context(), f.trunkTip()))
	assert.Equal(t, "Mine\n", tip.Message)
	assert.True(t, tip.signed)
}
