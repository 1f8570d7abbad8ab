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
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
)

const (
	// maxAttributes is the size of the largest .gitattributes file that is searched for LFS rules.
	maxAttributes = 16 << 20
	// pointerFormat is the format of the blob that git stores in place of an LFS file. It gives the content's SHA-256
	// and size.
	pointerFormat = "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n"
)

var pointerPattern = regexp.MustCompile(`\Aversion https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize \d+\n\z`)

// CheckLFS reports whether the entries of a tree use LFS. If they do, it returns an error when git-lfs is not installed
// or not set up, since copies would then hold pointers instead of contents.
func (r *Repo) CheckLFS(ctx context.Context, entries []Change) (used bool, err error) {
	if !slices.ContainsFunc(entries, func(entry Change) bool {
		if filepath.Base(entry.Path) != attributesFile {
			return false
		}
		text, _ := r.ReadBlob(ctx, entry.New.SHA, maxAttributes) // an unreadable file counts as having no LFS rule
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

// readableLFS returns the folders that git-lfs in a copy must be able to read to reach the operator's LFS store.
func (r *Repo) readableLFS() (folders []string) {
	// Errors are ignored here, because the first Reset meets and reports the same ones.
	store, _ := r.lfsStore(context.Background())
	_, _ = r.lfsAlternates(context.Background())
	return slices.DeleteFunc([]string{store.objects(), r.statePath(lfsAlternateDir)}, func(dir string) bool { return !exists(dir) })
}

// lfsAlternateDir names a state folder that is laid out like a git folder: it has an empty objects folder, and a
// symlink lfs to the operator's LFS store.
const lfsAlternateDir = "lfs-lender"

// lfsAlternates returns the extra line that a copy's objects/info/alternates needs if lfs.storage has moved the store.
// git-lfs looks for lfs/objects beside each alternate and ignores that repository's lfs.storage, so the line points
// into lfsAlternateDir.
func (r *Repo) lfsAlternates(ctx context.Context) (string, error) {
	store, err := r.lfsStore(ctx)
	if err != nil || string(store) == filepath.Join(r.CommonDir, "lfs") {
		return "", err
	}
	objects, link := r.statePath(lfsAlternateDir+"/objects"), r.statePath(lfsAlternateDir+"/lfs")
	if target, _ := os.Readlink(link); target != string(store) {
		temp := link + rand.Text()
		err = errors.Join(os.MkdirAll(objects, 0o777), os.Symlink(string(store), temp), os.Rename(temp, link))
	}
	return objects + "\n", err
}

func (s lfsStore) objects() string { return filepath.Join(string(s), "objects") }

func (s lfsStore) path(id string) string { return filepath.Join(s.objects(), id[:2], id[2:4], id) }

// resolve returns the content that an LFS pointer refers to. If blob is not a pointer, or the content is missing or
// larger than limit, it returns blob itself and false.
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

// put stores content under its SHA-256, and returns its pointer.
func (s lfsStore) put(content io.Reader) (pointer []byte, _ error) {
	scratch := filepath.Join(string(s), "tmp") // git-lfs removes what a killed process leaves here
	if err := os.MkdirAll(scratch, 0o777); err != nil {
		return nil, errors.WithStack(err)
	}
	temp, hash := filepath.Join(scratch, rand.Text()), sha256.New()
	defer func() { _ = os.Remove(temp) }()
	if err := createFile(temp, 0o666, io.TeeReader(content, hash)); err != nil {
		return nil, err
	}
	id := hex.EncodeToString(hash.Sum(nil))
	pointer = fmt.Appendf(nil, pointerFormat, id, lstat(temp).Size)
	return pointer, errors.Join(os.MkdirAll(filepath.Dir(s.path(id)), 0o777), os.Rename(temp, s.path(id)))
}

// importLFS copies the contents that the agent's git-lfs stored into the operator's store. The copy's files have only
// the last version of each, and the agent's commits may point to earlier versions.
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
	return walk(theirs.objects(), "", func(name string, s fileStat) (bool, error) {
		if !s.Mode.IsRegular() || exists(filepath.Join(ours.objects(), name)) {
			return s.Mode.IsDir() && path.Dir(path.Dir(name)) == ".", nil
		}
		size += s.Size
		if size > maxWorkBytes {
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

// copyLFS uploads the LFS contents of some commits by copying files, if the remote's LFS store is a folder on this
// machine, and reports whether it is. `git lfs push` cannot be used there: it mistakes the user's own lfs.storage for
// the remote's, and so copies nothing, and it fails under safe.bareRepository.
func (r Remote) copyLFS(ctx context.Context, commits []string) (isFolder bool, _ error) {
	ours, err := r.repo.lfsStore(ctx)
	if err != nil {
		return false, err
	}
	theirs, err := r.lfsFolder(ctx)
	if err != nil || theirs == "" {
		return false, err
	}
	out, err := r.repo.git(ctx, slices.Concat([]string{"lfs", "push", "--dry-run", r.name}, commits)...)
	if err != nil {
		return true, err
	}
	for _, found := range uploadPattern.FindAllStringSubmatch(out, -1) {
		id, name := found[1], found[2]
		if exists(theirs.path(id)) {
			continue
		}
		content, err := os.Open(ours.path(id))
		if err == nil {
			_, err = theirs.put(content)
			_ = content.Close()
			if err != nil {
				return true, mark(errors.Wrapf(err, "%s cannot store the LFS content of %s", r.name, name), ErrUnreachable)
			}
		}
		if !exists(theirs.path(id)) { // the local file was damaged, so put stored it under another id
			return true, mark(errors.Newf("LFS lacks the content of %s, so it cannot be pushed", name), ErrForbidden)
		}
	}
	return true, nil
}

var uploadPattern = regexp.MustCompile(`(?m)^push ([0-9a-f]{64}) => (.*)$`)

// lfsFolder returns the store that LFS uploads to, or "" if that is not a repository on this machine.
func (r Remote) lfsFolder(ctx context.Context) (lfsStore, error) {
	config, err := r.repo.settings(ctx)
	if err != nil {
		return "", err
	}
	config = slices.Concat(r.repo.configFile(ctx, filepath.Join(r.repo.Root, ".lfsconfig")), config)
	remote := "remote." + r.name
	address := cmp.Or(config.get("lfs.pushurl"), config.get("lfs.url"), config.get(remote+".lfspushurl"), config.get(remote+".lfsurl"))
	if address == "" {
		// If the remote is missing, the push reports it.
		out, _ := r.repo.git(ctx, "remote", "get-url", "--push", "--", r.name)
		address = strings.TrimSuffix(out, "\n")
	}
	if parsed, err := url.Parse(address); err == nil && parsed.Scheme == "file" {
		address = parsed.Path
	}
	top := absolute(r.repo.Root, expandPath(address))
	for _, dir := range []string{top + "/.git", top, top + ".git"} {
		if address == "" || !exists(dir) {
			continue
		}
		out, err := r.repo.run(ctx, invocation{dir: r.repo.Root}.withEnv("GIT_DIR="+dir), "rev-parse", "--path-format=absolute", "--git-common-dir")
		if err == nil {
			dir = strings.TrimSuffix(out, "\n")
			return lfsStore(absolute(dir, cmp.Or(r.repo.configFile(ctx, filepath.Join(dir, "config")).get("lfs.storage"), "lfs"))), nil
		}
	}
	return "", nil
}
