package runner

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// An addition is an item that a hook puts at the front of a variable that holds a list.
type addition struct {
	Name      string `json:"name"`
	Text      string `json:"text"`
	Separator string `json:"separator"`
	// program, if set, must be on PATH for the addition to be made.
	program string
}

func (a addition) addTo(env []string) []string {
	if value := variable(env, a.Name); value != "" {
		return setVariable(env, a.Name, a.Text+a.Separator+value)
	}
	return setVariable(env, a.Name, a.Text)
}

// without returns the variable's value without the addition.
func (a addition) without(value string) string {
	for _, text := range []string{a.Text + a.Separator, a.Separator + a.Text, a.Text} {
		value = strings.ReplaceAll(value, text, "")
	}
	return value
}

// withoutHooks returns the environment that a process would have had without the hooks.
func withoutHooks(env []string, additions []addition) []string {
	env = unsetVariable(slices.Clone(env), hooksVariable)
	for _, a := range additions {
		value := variable(env, a.Name)
		if rest := a.without(value); rest != value {
			if env = unsetVariable(env, a.Name); rest != "" {
				env = append(env, a.Name+"="+rest)
			}
		}
	}
	return env
}

func variable(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func unsetVariable(env []string, name string) []string {
	return slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

func setVariable(env []string, name, value string) []string {
	return append(unsetVariable(env, name), name+"="+value)
}

// findProgram returns the absolute path of a program in a list of folders, or "".
func findProgram(name, path string) string {
	for _, folder := range filepath.SplitList(path) {
		file, err := filepath.Abs(filepath.Join(folder, name))
		if err != nil {
			continue
		}
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file
		}
	}
	return ""
}
