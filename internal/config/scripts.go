package config

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// scripts collects the repository's files that shell commands run.
type scripts struct {
	globs []string
	// guesses are the folders that a variable at the start of a path may stand for. If there are any, the command runs
	// in the operator's checkout, so paths outside the repository are collected too.
	guesses []string
}

// GoPackageSuffix ends the glob of a package that `go run` names.
const GoPackageSuffix = "/*.go"

// scan collects the scripts of a command that starts in dir. Which cd applies to a word may only be known at run time,
// so a script is collected for every folder that the command enters before it.
func (s *scripts) scan(command, dir string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil {
		// The shell cannot run it either.
		return
	}
	dirs := []string{dir}
	syntax.Walk(file, func(node syntax.Node) bool {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			return true
		}
		var words []string
		for _, word := range call.Args {
			words = append(words, literal(word.Parts))
		}
		if len(words) == 2 && words[0] == "cd" && !strings.Contains(words[1], unknown) {
			dirs = append(dirs, path.Join(dirs[len(dirs)-1], words[1]), path.Join(dir, words[1]))
			dirs = slices.Compact(dirs)
		} else if len(words) == 2 && words[0] == "cd" && strings.HasPrefix(words[1], unknown) {
			for _, guess := range s.guesses {
				dirs = append(dirs, path.Join(guess, strings.TrimPrefix(words[1], unknown)))
			}
		}
		for _, dir := range dirs {
			s.call(words, dir)
		}
		return true
	})
}

// unknown replaces a part of a word whose value is only known at run time.
const unknown = "$_"

func literal(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			text.WriteString(strings.ReplaceAll(p.Value, `\ `, " "))
		case *syntax.SglQuoted:
			text.WriteString(p.Value)
		case *syntax.DblQuoted:
			text.WriteString(literal(p.Parts))
		case *syntax.ParamExp:
			if p.Param != nil && p.Param.Value == "PWD" {
				text.WriteString(".")
			} else if p.Param != nil && p.Param.Value == "HOME" {
				text.WriteString("~")
			} else {
				text.WriteString(unknown)
			}
		default:
			text.WriteString(unknown)
		}
	}
	return text.String()
}

// call protects the program, if it is a file of the repository, and what the program is told to run.
func (s *scripts) call(words []string, dir string) {
	if len(words) == 0 {
		return
	}
	if strings.Contains(words[0], "/") {
		s.add(words[0], dir)
	}
	args := words[1:]
	switch program := programName(words[0]); {
	case isInterpreter(program):
		s.interpret(program, args, dir)
	case program == "make" || program == "just":
		if i := slices.IndexFunc(args, func(a string) bool { return a == "-f" || a == "--file" || a == "--justfile" }); i >= 0 && i+1 < len(args) {
			s.add(args[i+1], dir)
		}
	case program == "go" && len(args) > 1 && args[0] == "run":
		s.goRun(args[1:], dir)
	case isWrapper(program):
		s.unwrap(args, dir)
	}
}

// programName drops a program's folder and version: .venv/bin/python3.12 is python.
func programName(word string) string {
	if word == "." {
		return "source"
	}
	return strings.TrimRight(path.Base(word), "0123456789.")
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh", "source"}, program)
}

func isInterpreter(program string) bool {
	return isShell(program) || slices.Contains([]string{"python", "node", "deno", "bun", "tsx", "ts-node", "ruby", "perl", "php", "lua", "pwsh", "Rscript"}, program)
}

func isWrapper(program string) bool {
	return slices.Contains([]string{
		"env", "exec", "command", "time", "timeout", "nice", "nohup", "xargs", "xvfb-run", "dotenv", "cross-env",
		"uv", "poetry", "pipenv", "pdm", "bundle", "npx", "pnpm", "yarn", "mise",
	}, program)
}

// unwrap skips a wrapper's own options, numbers and verbs to reach the command that it starts.
func (s *scripts) unwrap(args []string, dir string) {
	i := slices.IndexFunc(args, func(arg string) bool {
		return arg != "" && arg != "run" && arg != "exec" && !strings.Contains(arg, "=") && !strings.ContainsAny(arg[:1], "-0123456789")
	})
	if i < 0 {
		return
	}
	if path.Ext(args[i]) == ".py" {
		s.add(args[i], dir)
	}
	s.call(args[i:], dir)
	if i > 0 && strings.HasPrefix(args[i-1], "-") && !isInterpreter(programName(args[i])) && !isWrapper(args[i]) {
		// That word may have been the option's value.
		if next := slices.IndexFunc(args[i+1:], func(arg string) bool { return isInterpreter(programName(arg)) }); next >= 0 {
			s.call(args[i+1+next:], dir)
		}
	}
}

// interpret finds an interpreter's script. Modules, inline programs and the files
// that are given to a test runner are not scripts.
func (s *scripts) interpret(program string, args []string, dir string) {
	shell := isShell(program)
	for i := 0; i < len(args); i++ {
		arg := args[i]
		short := strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--")
		switch {
		case shell && short && strings.HasSuffix(arg, "c") && i+1 < len(args):
			s.scan(args[i+1], dir)
			return
		case shell && short && strings.HasSuffix(arg, "o"), program == "python" && (arg == "-W" || arg == "-X"):
			i++
		case !shell && slices.Contains([]string{"-m", "-c", "-e", "--eval", "--test", "test"}, arg):
			return
		case slices.Contains([]string{"-r", "--require", "--import", "--loader"}, arg) && i+1 < len(args):
			i++
			if strings.HasPrefix(args[i], "./") {
				s.add(args[i], dir)
			}
		case !strings.HasPrefix(arg, "-") && (shell || arg != "run"):
			s.add(arg, dir)
			return
		}
	}
}

func (s *scripts) goRun(args []string, dir string) {
	i := slices.IndexFunc(args, func(arg string) bool { return strings.HasSuffix(arg, ".go") || strings.HasPrefix(arg, "./") })
	if i < 0 {
		return
	}
	if strings.HasSuffix(args[i], ".go") {
		s.add(args[i], dir)
	} else if s.add(args[i], dir) {
		s.globs[len(s.globs)-1] += GoPackageSuffix
	}
}

// add collects one file. It skips a glob, which usually names tests, and stories must be free to add tests.
func (s *scripts) add(name, dir string) (added bool) {
	if rest, ok := strings.CutPrefix(name, unknown+"/"); ok {
		for _, guess := range s.guesses {
			added = s.add(guess+"/"+rest, ".")
		}
		return added
	}
	file, rooted := path.Join(dir, name), path.IsAbs(name) || strings.HasPrefix(name, "~")
	if rooted {
		file = path.Clean(name)
	}
	if file == "." || strings.ContainsAny(name, `*?[]{}\$`) || s.guesses == nil && (rooted || !filepath.IsLocal(file)) {
		return false
	}
	s.globs = append(s.globs, file)
	return true
}
