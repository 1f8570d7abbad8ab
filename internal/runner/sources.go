package runner

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

const (
	// maxWalkEntries bounds the files and folders that one search visits.
	maxWalkEntries = 1_000_000
	// maxClassParts bounds the parts of a class name that are tried as a file's name.
	maxClassParts = 32
)

// sourceExtensions are those of the files that a class name can stand for.
var sourceExtensions = strings.Fields(".java .kt .scala .groovy .clj .cs .fs .vb .php .rb .py .swift .dart .ex .exs .erl .lua .js .ts .cpp .cc .c .m")

// folderFS reads a root without ever waiting for a FIFO.
type folderFS struct{ root *os.Root }

func (f folderFS) Open(name string) (fs.File, error) {
	return f.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (f folderFS) Stat(name string) (fs.FileInfo, error) { return f.root.Stat(name) }

func (f folderFS) ReadDir(name string) ([]fs.DirEntry, error) {
	return readFolder(f.root, name, maxWalkEntries)
}

// walkFiles visits the regular files below a folder, apart from those in folders with the skipped names.
func walkFiles(root *os.Root, top string, visit func(name string), skipped ...string) {
	count := 0
	_ = fs.WalkDir(folderFS{root}, top, func(name string, entry fs.DirEntry, _ error) error {
		switch count++; {
		case count > maxWalkEntries || entry == nil:
			return fs.SkipAll
		case entry.IsDir() && slices.Contains(skipped, entry.Name()):
			return fs.SkipDir
		case entry.Type().IsRegular():
			visit(name)
		}
		return nil
	})
}

// A sourceIndex finds files of the working copy by the ends of their paths. It lists the copy when it is first used.
type sourceIndex struct {
	dir string
	// byStem holds each path under its base name without the extension.
	byStem map[string][]string
	found  map[sourceQuery]string
}

// A sourceQuery asks for a path that ends in suffix, with or without an extension, and is nearest to the folder.
type sourceQuery struct {
	suffix, extension, folder string
}

// anyExtension stands for each of sourceExtensions.
const anyExtension = ".*"

func (s *sourceIndex) load() {
	if s.byStem != nil {
		return
	}
	s.byStem, s.found = map[string][]string{}, map[sourceQuery]string{}
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return
	}
	defer func() { _ = root.Close() }()
	walkFiles(root, ".", func(name string) {
		stem := path.Base(strings.TrimSuffix(name, path.Ext(name)))
		s.byStem[stem] = append(s.byStem[stem], name)
	}, ".git", "node_modules", ".venv", "site-packages")
}

// findFile returns the file that a relative path names, from whichever folder a tool was started in, or "".
func (s *sourceIndex) findFile(name, folder string) string {
	name = path.Clean(name)
	if path.Ext(name) == "" {
		return ""
	}
	return s.find(sourceQuery{strings.TrimSuffix(name, path.Ext(name)), path.Ext(name), folder})
}

// findClass returns the file of a class such as com.x.FooTest$Inner, or "", and the parts of the name that follow the
// file's. An empty extension stands for that of any language.
func (s *sourceIndex) findClass(class, folder, extension string) (file string, rest []string) {
	parts := strings.FieldsFunc(class, func(r rune) bool { return strings.ContainsRune(`.$+\:/`, r) })
	if len(parts) > maxClassParts {
		return "", nil
	}
	query := sourceQuery{extension: extension, folder: folder}
	if extension == "" {
		query.extension = anyExtension
	}
	for n := len(parts); n > 0; n-- {
		query.suffix = path.Join(parts[:n]...)
		if file := s.find(query); file != "" {
			return file, parts[n:]
		}
	}
	// Kotlin, C# and PHP do not need folders that match the namespace.
	if n := len(parts); n > 1 && len(s.byStem[parts[n-1]]) > 0 {
		query.suffix = parts[n-1]
		return s.find(query), nil
	}
	return "", nil
}

// find returns the best match: the one that shares most folders with the query's, and then the least deep.
func (s *sourceIndex) find(q sourceQuery) string {
	s.load()
	candidates := s.byStem[path.Base(q.suffix)]
	if file, ok := s.found[q]; ok || len(candidates) == 0 {
		return file
	}
	best, bestShared := "", -1
	for _, file := range candidates {
		extension := path.Ext(file)
		if extension != q.extension && (q.extension != anyExtension || !slices.Contains(sourceExtensions, extension)) {
			continue
		}
		if !strings.HasSuffix("/"+file, "/"+q.suffix+extension) {
			continue
		}
		// Only the folders before the match count, since the report may lie beside any one test.
		shared := sharedFolders(strings.TrimSuffix(file, q.suffix+extension), q.folder+"/")
		if shared > bestShared || shared == bestShared && strings.Count(file, "/") < strings.Count(best, "/") {
			best, bestShared = file, shared
		}
	}
	s.found[q] = best
	return best
}

func sharedFolders(a, b string) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return strings.Count(a[:n], "/")
}
