package gitexec

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
)

const (
	// maxAttributes bounds an attributes file that is searched.
	maxAttributes = 16 << 20
	// pointerFormat is the blob that git holds in place of an LFS file: its content's id, and its size.
	pointerFormat = "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"
)

var pointerPattern = regexp.MustCompile(`\Aversion https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize \d+\n\z`)

// CheckLFS reports whether the entries of a tree use LFS, and why copies would then lack the files' contents.
func (r *Repo) CheckLFS(ctx context.Context, entries []Change) (used bool, err error) {
	if !slices.ContainsFunc(entries, func(entry Change) bool {
		if filepath.Base(entry.Path) != attributesFile {
			return false
		}
		text, _ := r.ReadBlob(ctx, entry.New.SHA, maxAttributes) // what cannot be read names no filter
		return slices.ContainsFunc(lines(string(text)), func(line string) bool {
			return !strings.HasPrefix(line, "#") && slices.Contains(strings.Fields(line), "filter=lfs")
		})
	}) {
		return false, nil
	}
	if _, err := r.git(ctx, "lfs", "version"); err != nil {
		return true, errors.WithHint(errors.New("the repository keeps files in LFS, and git-lfs is not installed"),
			"install git-lfs, then run `git lfs install && git lfs pull`")
	}
	config, err := r.settings(ctx)
	if err == nil && len(config.only("filter.lfs.")) == 0 {
		err = errors.WithHint(errors.New("git is not set up to use git-lfs, so copies would hold pointers"), "run `git lfs install && git lfs pull`")
	}
	return true, err
}

// An lfsStore is the folder in which git-lfs keeps the contents of files, by their SHA-256.
type lfsStore string

func (r *Repo) lfsStore(ctx context.Context) (lfsStore, error) {
	config, err := r.settings(ctx)
	return lfsStore(absolute(r.CommonDir, cmp.Or(config.get("lfs.storage"), "lfs"))), err
}

func (s lfsStore) objects() string { return filepath.Join(string(s), "objects") }

func (s lfsStore) path(id string) string { return filepath.Join(s.objects(), id[:2], id[2:4], id) }

// resolve returns the content that a blob points to, if it is a pointer and the store has that within limit.
func (s lfsStore) resolve(blob []byte, limit int64) (content []byte, found bool, err error) {
	pointer := pointerPattern.FindSubmatch(blob)
	if pointer == nil {
		return blob, false, nil
	}
	file := s.path(string(pointer[1]))
	if info, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() > limit {
		return blob, false, nil
	}
	content, err = os.ReadFile(file)
	return content, true, errors.WithStack(err)
}

// put stores content under the id that it has, and returns its pointer.
func (s lfsStore) put(content io.Reader) (pointer []byte, _ error) {
	scratch := filepath.Join(string(s), "tmp") // git-lfs clears it of what a killed process leaves
	if err := os.MkdirAll(scratch, 0o777); err != nil {
		return nil, errors.WithStack(err)
	}
	temp, hash := filepath.Join(scratch, rand.Text()), sha256.New()
	defer func() { _ = os.Remove(temp) }()
	if err := createFile(temp, 0o666, io.TeeReader(content, hash)); err != nil {
		return nil, err
	}
	id := hex.EncodeToString(hash.Sum(nil))
	pointer = fmt.Appendf(nil, pointerFormat, id, stampAt(temp).Size)
	return pointer, errors.Join(os.MkdirAll(filepath.Dir(s.path(id)), 0o777), os.Rename(temp, s.path(id)))
}

// importLFS takes the contents that the agent's git-lfs stored. The copy's files
// hold only the last version of each, and the agent's commits may name earlier ones.
func (c *Copy) importLFS(ctx context.Context) error {
	theirs := lfsStore(c.path(".git/lfs"))
	if !isDir(string(theirs)) || !isDir(theirs.objects()) {
		return nil
	}
	ours, err := c.repo.lfsStore(ctx)
	if err != nil {
		return err
	}
	var size int64
	return walk(theirs.objects(), "", func(name string, s stamp) (bool, error) {
		if !s.Mode.IsRegular() || exists(filepath.Join(ours.objects(), name)) {
			return s.Mode.IsDir() && path.Dir(path.Dir(name)) == ".", nil
		}
		if size += s.Size; size > maxWork {
			return false, tooMuchWork()
		}
		file, err := openRegular(filepath.Join(theirs.objects(), name))
		if err != nil {
			return false, badWork(err)
		}
		defer func() { _ = file.Close() }()
		_, err = ours.put(file)
		return false, err
	})
}
