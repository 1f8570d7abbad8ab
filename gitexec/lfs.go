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

// readableLFS returns the folders through which git-lfs in a copy reads the store.
func (r *Repo) readableLFS() (folders []string) {
	// A config that cannot be read, or a link that cannot be made, fails the first Reset.
	store, _ := r.lfsStore(context.Background())
	_, _ = r.lfsAlternates(context.Background())
	return slices.DeleteFunc([]string{store.objects(), r.state(lfsLender)}, func(dir string) bool { return !exists(dir) })
}

// lfsLender is a folder of ours that looks like a repository with no objects but those in LFS.
const lfsLender = "lfs-lender"

// lfsAlternates returns the lines that a copy's alternates need for git-lfs to find the store. It
// looks for lfs/objects beside each alternate, and does not ask where lfs.storage has put that.
func (r *Repo) lfsAlternates(ctx context.Context) (string, error) {
	store, err := r.lfsStore(ctx)
	if err != nil || string(store) == filepath.Join(r.CommonDir, "lfs") {
		return "", err
	}
	objects, link := r.state(lfsLender+"/objects"), r.state(lfsLender+"/lfs")
	if target, _ := os.Readlink(link); target != string(store) {
		temp := link + rand.Text()
		err = errors.Join(os.MkdirAll(objects, 0o777), os.Symlink(string(store), temp), os.Rename(temp, link))
	}
	return objects + "\n", err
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

// copyLFS gives a remote whose LFS store is a folder the contents that some commits point to, and reports whether it is one.
// git-lfs would take the user's own lfs.storage for the remote's, and so copy nothing. It also fails under safe.bareRepository.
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
		if !exists(theirs.path(id)) { // a damaged file has gone in under another id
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
		out, _ := r.repo.git(ctx, "remote", "get-url", "--push", "--", r.name) // the push names a remote that is missing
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
		out, err := r.repo.run(ctx, call{dir: r.repo.Root}.with("GIT_DIR="+dir), "rev-parse", "--path-format=absolute", "--git-common-dir")
		if err == nil {
			dir = strings.TrimSuffix(out, "\n")
			return lfsStore(absolute(dir, cmp.Or(r.repo.configFile(ctx, filepath.Join(dir, "config")).get("lfs.storage"), "lfs"))), nil
		}
	}
	return "", nil
}
