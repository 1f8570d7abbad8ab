package main

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"landfall/events"
	"landfall/internal/term"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"The shell: bash, zsh or fish."`
	// Words is the command line up to the cursor, without the program's name. The scripts pass it.
	Words []string `arg:"" optional:"" hidden:"" help:"Left to the script, which passes the words to complete."`
}

// Each script passes the words typed so far to `landfall completion`, and reads one line for each suggestion: the word,
// a tab and a description. No shell evaluates those lines.
const (
	bashCompletion = `_landfall() {
	local word rest
	COMPREPLY=()
	while IFS=$'\t' read -r word rest; do
		printf -v word %q "$word"
		COMPREPLY+=("$word")
	done < <(landfall completion bash -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _landfall landfall
`
	zshCompletion = `#compdef landfall
_landfall() {
	local word rest
	local -a found
	landfall completion zsh -- "${(@Q)words[2,CURRENT]}" 2>/dev/null | while IFS=$'\t' read -r word rest; do
		found+=("${word//:/\\:}${rest:+:$rest}")
	done
	if (( $#found )); then _describe landfall found; else _files; fi
}
if [[ $funcstack[1] == _landfall ]]; then _landfall; else compdef _landfall landfall; fi
`
	fishCompletion = `function __landfall_complete
	set -l typed (commandline -opc)
	set -l word (commandline -ct)
	landfall completion fish -- $typed[2..] "$word" 2>/dev/null | string match -e '' || __fish_complete_path "$word"
end
complete -c landfall -f -a '(__landfall_complete)'
`
)

func (c completionCmd) Run(ctx context.Context, a *app, parsed *kong.Context) error {
	if len(c.Words) == 0 {
		_, err := a.out.WriteString(map[string]string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[c.Shell])
		return err
	}
	line, word := commandLine{node: parsed.Model.Node, dir: a.dir}, c.Words[len(c.Words)-1]
	for _, typed := range c.Words[:len(c.Words)-1] {
		line.addWord(typed)
	}
	// Bash passes the = of --flag=value as a word of its own. The other shells pass the whole as one word.
	prefix := ""
	if flag, value, joined := strings.Cut(word, "="); joined && (flag == "" || strings.HasPrefix(flag, "--")) {
		word = value
		if flag != "" {
			prefix = flag + "="
			line.addWord(flag)
		}
	}
	a.dir = line.dir
	for _, found := range line.suggestions(ctx, a, word) {
		if strings.HasPrefix(found.word, word) && !strings.ContainsAny(found.word, "\t\n") {
			a.out.Linef("%s%s\t%s", prefix, found.word, term.Clip(strings.Join(strings.Fields(found.description), " "), 72))
		}
	}
	return nil
}

// A commandLine is the result of parsing the words typed so far: the subcommand that they select, and its -C folder.
type commandLine struct {
	node *kong.Node
	dir  string
	// arguments counts the positional arguments. pendingFlag is the last flag, if its value has not been typed yet.
	arguments   int
	pendingFlag *kong.Flag
}

type suggestion struct{ word, description string }

func (l *commandLine) flags() []*kong.Flag { return slices.Concat(l.node.AllFlags(true)...) }

func (l *commandLine) addWord(word string) {
	command := slices.IndexFunc(l.node.Children, func(n *kong.Node) bool { return n.Name == word })
	switch {
	case l.pendingFlag != nil && word == "=":
	case l.pendingFlag != nil:
		if l.pendingFlag.Short == 'C' {
			l.dir = kong.ExpandPath(word)
		}
		l.pendingFlag = nil
	case strings.HasPrefix(word, "-"):
		for _, flag := range l.flags() {
			if !flag.IsBool() && (word == "--"+flag.Name || word == "-"+string(flag.Short)) {
				l.pendingFlag = flag
			}
		}
	case command >= 0:
		l.node = l.node.Children[command]
	default:
		l.arguments++
	}
}

func (l *commandLine) suggestions(ctx context.Context, a *app, word string) (found []suggestion) {
	positional := l.node.Positional
	switch {
	case l.pendingFlag != nil:
		return suggestValues(ctx, a, l.pendingFlag.Value)
	case strings.HasPrefix(word, "-"):
		for _, flag := range l.flags() {
			found = append(found, suggestion{"--" + flag.Name, flag.Help})
		}
	case l.arguments < len(positional):
		return suggestValues(ctx, a, positional[l.arguments])
	case len(positional) > 0 && positional[len(positional)-1].IsSlice():
		return suggestValues(ctx, a, positional[len(positional)-1])
	default:
		for _, command := range l.node.Children {
			if !command.Hidden {
				found = append(found, suggestion{command.Name, command.Help})
			}
		}
	}
	return found
}

// suggestValues returns the possible values of an argument or a flag, where its type determines them.
func suggestValues(ctx context.Context, a *app, value *kong.Value) (found []suggestion) {
	kind := value.Target.Type()
	if value.IsSlice() {
		kind = kind.Elem()
	}
	switch {
	case value.Enum != "":
		return suggestWords(value.EnumSlice())
	case kind == reflect.TypeFor[events.Stage]():
		return suggestWords(events.Stages())
	case kind == reflect.TypeFor[events.StoryID](), strings.Contains(value.Name, "story"):
		// Outside a repository there are no stories to suggest. That is not an error.
		if state, err := a.preview(ctx); err == nil {
			for _, st := range state.Status(a.clock.Now()).Stories {
				found = append(found, suggestion{string(st.ID), string(st.State) + ": " + st.Title})
			}
		}
	}
	return found
}

func suggestWords[T ~string](words []T) (found []suggestion) {
	for _, word := range words {
		found = append(found, suggestion{word: string(word)})
	}
	return found
}
