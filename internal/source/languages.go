package source

import (
	"path"
	"strings"
	"sync"
)

// A language describes the syntax of a family of files.
type language struct {
	name string
	// files lists extensions, with their dots, and whole names. interpreters lists the programs of a #! line.
	files, interpreters string

	lineComments []string
	// commentsAfter lists the bytes that a line comment may follow. If it is empty, any byte will do.
	commentsAfter  string
	blockComment   [2]string
	nestedComments bool
	// quotes are tried in order, after literals and comments.
	quotes   []quote
	literals []literalScanner
	// extraQuotes is set if a string in triple quotes may end with more than three.
	extraQuotes bool
	// codeAfterHeredoc is set if code may follow the closing word of a here-document on its line.
	codeAfterHeredoc bool

	// grammar is nil for data, markup and settings, which get no mutants.
	grammar *grammar
}

// A quote describes one form of string.
type quote struct {
	open, end string
	// code opens code inside the string. Its last byte is a bracket.
	code      string
	multiline bool
	raw       bool // a backslash is an ordinary byte
	doubled   bool // the end, written twice, stands for itself
}

func quoteOf(delimiter string) quote { return quote{open: delimiter, end: delimiter} }

func (q quote) lines() quote           { q.multiline = true; return q }
func (q quote) verbatim() quote        { q.raw = true; return q }
func (q quote) doubling() quote        { q.raw, q.doubled = true, true; return q }
func (q quote) with(code string) quote { q.code = code; return q }
func (q quote) after(s string) quote   { q.open = s + q.open; return q }

// A grammar holds what mutants need to know of a programming language.
type grammar struct {
	condition conditionForm
	statement statementForm
	// notEqual is the opposite of ==, if that is not !=.
	notEqual string
	// wordOperators is set if "and" and "or" are operators.
	wordOperators bool
	// assignmentDeclares is set if a variable may get its first value from a plain assignment that the code needs.
	assignmentDeclares bool
}

// A conditionForm says how an if is written.
type conditionForm uint8

const (
	otherCondition conditionForm = iota
	inParentheses                // if (a)
	beforeBrace                  // if a {
	beforeColon                  // if a:
	beforeThen                   // if a then
	toLineEnd                    // if a
	commandStatus                // if a; then
)

// A statementForm says how a statement ends.
type statementForm uint8

const (
	noStatements statementForm = iota
	endsWithSemicolon
	endsWithLine
)

// The languages that have rules of their own outside the table.
const (
	golang = "Go"
	python = "Python"
	rust   = "Rust"
	shell  = "shell"
	php    = "PHP"
	cLang  = "C"
)

var (
	double, single, backtick   = quoteOf(`"`), quoteOf("'"), quoteOf("`").lines()
	tripleDouble, tripleSingle = quoteOf(`"""`).lines(), quoteOf("'''").lines()

	slashes, hash, dashes = []string{"//"}, []string{"#"}, []string{"--"}
	slashStar             = [2]string{"/*", "*/"}
)

func programmingLanguages() []language {
	likeC := &grammar{condition: inParentheses, statement: endsWithSemicolon, assignmentDeclares: true}
	likeKotlin := &grammar{condition: inParentheses, statement: endsWithLine, assignmentDeclares: true}
	likeJavaScript := &grammar{condition: inParentheses, statement: endsWithLine}
	javaScriptQuotes := []quote{double, single, backtick.with("${")}
	characters := []literalScanner{character}
	return []language{
		{name: golang, files: ".go", lineComments: slashes, blockComment: slashStar,
			quotes: []quote{double, single, backtick.verbatim()}, grammar: &grammar{condition: beforeBrace, statement: endsWithLine}},
		{name: rust, files: ".rs", lineComments: slashes, blockComment: slashStar, nestedComments: true,
			quotes: []quote{double.lines()}, literals: []literalScanner{character, hashString("r", "br", "cr")},
			grammar: &grammar{condition: beforeBrace, statement: endsWithSemicolon}},
		{name: cLang, files: ".c .h .cc .cpp .cxx .hh .hpp .hxx .cu .mm", lineComments: slashes, blockComment: slashStar,
			quotes: []quote{double}, literals: []literalScanner{character, cppRawString},
			grammar: &grammar{condition: inParentheses, statement: endsWithSemicolon}},
		{name: "Java", files: ".java", lineComments: slashes, blockComment: slashStar,
			quotes: []quote{tripleDouble, double, single}, grammar: likeC},
		{name: "C#", files: ".cs", lineComments: slashes, blockComment: slashStar,
			quotes:   []quote{double.after("@").lines().doubling(), double.after("@$").lines().doubling(), double},
			literals: []literalScanner{character, csharpRawString}, grammar: likeC},
		{name: "Kotlin", files: ".kt .kts", lineComments: slashes, blockComment: slashStar, nestedComments: true, extraQuotes: true,
			quotes: []quote{tripleDouble.verbatim().with("${"), double.with("${"), single, backtick.verbatim()}, grammar: likeKotlin},
		{name: "Scala", files: ".scala .sbt", lineComments: slashes, blockComment: slashStar, nestedComments: true, extraQuotes: true,
			quotes: []quote{tripleDouble.verbatim(), double.after("s").with("${"), double}, literals: characters,
			grammar: &grammar{condition: inParentheses}},
		{name: "Groovy", files: ".groovy .gradle", lineComments: slashes, blockComment: slashStar,
			quotes:   []quote{tripleDouble.with("${"), tripleSingle, double.with("${"), single, {open: "$/", end: "/$", multiline: true, raw: true}},
			literals: []literalScanner{regularExpression}, grammar: likeKotlin},
		{name: "Swift", files: ".swift", lineComments: slashes, blockComment: slashStar, nestedComments: true,
			quotes: []quote{tripleDouble.with(`\(`), double.with(`\(`)}, literals: []literalScanner{hashString("")},
			grammar: &grammar{condition: beforeBrace, statement: endsWithLine, assignmentDeclares: true}},
		{name: "Dart", files: ".dart", lineComments: slashes, blockComment: slashStar, nestedComments: true, grammar: likeC, quotes: []quote{
			tripleDouble.after("r").verbatim(), tripleSingle.after("r").verbatim(), double.after("r").verbatim(), single.after("r").verbatim(),
			tripleDouble.with("${"), tripleSingle.with("${"), double.with("${"), single.with("${"),
		}},
		{name: "Zig", files: ".zig", lineComments: slashes, quotes: []quote{double, single}, literals: []literalScanner{restOfLine(`\\`)},
			grammar: &grammar{condition: inParentheses, wordOperators: true}},
		{name: "JavaScript", files: ".js .mjs .cjs .jsx .tsx", interpreters: "node", lineComments: slashes, blockComment: slashStar,
			quotes: javaScriptQuotes, literals: []literalScanner{restOfLine("#!"), regularExpression, jsxElement}, grammar: likeJavaScript},
		{name: "TypeScript", files: ".ts .mts .cts", lineComments: slashes, blockComment: slashStar,
			quotes: javaScriptQuotes, literals: []literalScanner{restOfLine("#!"), regularExpression}, grammar: likeJavaScript},
		{name: python, files: ".py .pyi .pyw .bzl .star", interpreters: "python", lineComments: hash,
			quotes:  []quote{tripleDouble, tripleSingle, double, single},
			grammar: &grammar{condition: beforeColon, statement: endsWithLine, wordOperators: true, assignmentDeclares: true}},
		{name: "Ruby", files: ".rb .rake .gemspec Gemfile Rakefile", interpreters: "ruby", lineComments: hash,
			quotes: []quote{double.lines().with("#{"), single.lines(), backtick.with("#{")},
			literals: []literalScanner{
				embeddedDocument, heredoc("<<", false), percentLiteral, multilineExpression, questionCharacter, prefixed(`$"`, "$'", "$`", "$/", ":/"),
			},
			grammar: &grammar{condition: toLineEnd, statement: endsWithLine, wordOperators: true, assignmentDeclares: true}},
		{name: php, files: ".php", interpreters: "php", lineComments: []string{"//", "#"}, blockComment: slashStar, codeAfterHeredoc: true,
			quotes: []quote{double.lines(), single.lines(), backtick}, literals: []literalScanner{phpText, heredoc("<<<", true), prefixed("#[")},
			grammar: likeC},
		{name: "Perl", files: ".pl .pm", interpreters: "perl", lineComments: hash, quotes: []quote{double.lines(), single.lines(), backtick},
			literals: []literalScanner{embeddedDocument, heredoc("<<", false), perlQuote, multilineExpression, prefixed("$#", `$"`, "$'", "$`", "$/")},
			grammar:  &grammar{condition: inParentheses, statement: endsWithSemicolon, wordOperators: true}},
		{name: "Lua", files: ".lua", interpreters: "lua", lineComments: dashes, blockComment: [2]string{"--[[", "]]"},
			quotes: []quote{double, single}, literals: []literalScanner{luaLongString},
			grammar: &grammar{condition: beforeThen, statement: endsWithLine, notEqual: "~=", wordOperators: true, assignmentDeclares: true}},
		{name: "Elixir", files: ".ex .exs", lineComments: hash, literals: []literalScanner{sigil, questionCharacter},
			quotes: []quote{tripleDouble, tripleSingle, double.lines().with("#{"), single.lines()}, grammar: &grammar{wordOperators: true}},
		{name: "Haskell", files: ".hs", lineComments: dashes, blockComment: [2]string{"{-", "-}"}, nestedComments: true,
			quotes: []quote{tripleDouble, double}, literals: characters, grammar: &grammar{condition: beforeThen, notEqual: "/="}},
		{name: "Julia", files: ".jl", lineComments: hash, blockComment: [2]string{"#=", "=#"}, nestedComments: true,
			quotes: []quote{tripleDouble, double.lines().with("$("), backtick}, literals: characters,
			grammar: &grammar{condition: toLineEnd, statement: endsWithLine, assignmentDeclares: true}},
		{name: "R", files: ".r .R", interpreters: "Rscript", lineComments: hash, quotes: []quote{double.lines(), single.lines(), backtick},
			grammar: likeKotlin},
		{name: shell, files: ".sh .bash .zsh .ksh .bats", interpreters: "sh bash dash zsh ksh", lineComments: hash, commentsAfter: " \t\n;",
			quotes:   []quote{single.after("$").lines(), single.lines().verbatim(), double.lines().with("$("), backtick},
			literals: []literalScanner{escapedByte, heredoc("<<", true)}, grammar: &grammar{condition: commandStatus}},
	}
}

func dataLanguages() []language {
	return []language{
		{name: "YAML", files: ".yml .yaml", lineComments: hash, commentsAfter: " \t\n", literals: []literalScanner{yamlScalar}},
		{name: "TOML", files: ".toml", lineComments: hash, extraQuotes: true,
			quotes: []quote{tripleDouble, tripleSingle.verbatim(), double, single.verbatim()}},
		{name: "JSON with comments", files: ".jsonc .json5 tsconfig.json jsconfig.json", lineComments: slashes, blockComment: slashStar,
			quotes: []quote{double, single}},
		{name: "INI", files: ".ini .cfg .editorconfig", lineComments: []string{"#", ";"}, commentsAfter: "\n"},
		{name: "lines", files: ".gitignore .dockerignore .gitattributes .properties CODEOWNERS", lineComments: hash, commentsAfter: "\n"},
		{name: "Make", files: ".mk Makefile makefile GNUmakefile", lineComments: hash, commentsAfter: "\n", literals: []literalScanner{makeDefinition}},
		{name: "Dockerfile", files: ".dockerfile Dockerfile Containerfile", lineComments: hash, commentsAfter: " \t\n",
			literals: []literalScanner{heredoc("<<", false)}},
		{name: "HCL", files: ".tf .tfvars .hcl", lineComments: []string{"#", "//"}, blockComment: slashStar,
			quotes: []quote{double.with("${")}, literals: []literalScanner{heredoc("<<", false)}},
		{name: "SQL", files: ".sql", lineComments: dashes, blockComment: slashStar,
			quotes: []quote{single.lines().doubling(), double.lines().doubling()}, literals: []literalScanner{dollarString}},
		{name: "Protocol Buffers", files: ".proto", lineComments: slashes, blockComment: slashStar, quotes: []quote{double, single}},
		{name: "GraphQL", files: ".graphql .gql", lineComments: hash, quotes: []quote{tripleDouble, double}},
		{name: "CSS", files: ".css", blockComment: slashStar, quotes: []quote{double, single}, literals: []literalScanner{cssURL}},
		{name: "SCSS", files: ".scss .less", lineComments: slashes, blockComment: slashStar,
			quotes: []quote{double, single}, literals: []literalScanner{cssURL}},
		{name: "markup", files: ".html .htm .xml .svg .vue .svelte .csproj", blockComment: [2]string{"<!--", "-->"},
			quotes: []quote{{open: "<![CDATA[", end: "]]>", multiline: true, raw: true}}, literals: []literalScanner{markupTag}},
	}
}

var languages = sync.OnceValue(func() []language { return append(programmingLanguages(), dataLanguages()...) })

// languageOf goes by a file's name, or by its #! line if the name has no extension. It returns nil for an unknown language.
func languageOf(file, text string) *language {
	all := languages()
	for i := range all {
		if among(path.Base(file), all[i].files) || among(path.Ext(file), all[i].files) {
			return &all[i]
		}
	}
	if path.Ext(file) != "" || !strings.HasPrefix(text, "#!") {
		return nil
	}
	for field := range strings.FieldsSeq(text[len("#!"):lineEnd(text, 0)]) {
		for i := range all {
			if among(strings.TrimRight(path.Base(field), "0123456789."), all[i].interpreters) {
				return &all[i]
			}
		}
	}
	return nil
}
