package source

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func assertWithTests(t *testing.T, path, code, tests, want string) {
	t.Helper()
	assert.Equal(t, want, string(WithTestsOf(path, []byte(code), []byte(tests))))
	assert.Equal(t, code, string(WithTestsOf(path, []byte(code), []byte(code))))
	windows := func(s string) string { return byteOrderMark + strings.ReplaceAll(s, "\n", "\r\n") }
	assert.Equal(t, windows(want), string(WithTestsOf(path, []byte(windows(code)), []byte(windows(tests)))))
}

func TestWithDoctestsOf(t *testing.T) {
	for name, c := range map[string]struct{ code, tests, want string }{
		"a docstring is replaced": {
			"def f():\n  '''>>> a'''\n  return 1\n", "def f(a):\n  r'''F.\n\n  >>> b\n  '''\n  return 2\n", "def f():\n  r'''F.\n\n  >>> b\n  '''\n  return 1\n",
		},
		"prose stays":        {"'''Old.'''\n", "'''New.'''\n", "'''Old.'''\n"},
		"a first docstring":  {"import a\nasync def f():\n  b\n", "'>>> m'\nasync def f():\n  '>>> f'\n", "'>>> m'\nimport a\nasync def f():\n  '>>> f'\n  b\n"},
		"no tests":           {"def f():\n  '>>> a'\n", "", "def f():\n  \"\"\n"},
		"an absent function": {"def f(): pass\na = 1\n", "def f():\n  '>>> f'\ndef g():\n  '>>> g'\n", "def f(): pass\na = 1\n"},
		"one name in two classes, and twice in one": {
			"class A:\n  def f():\n    a\nclass B:\n  def f():\n    b\n  def f():\n    c\n", "class B:\n  def f():\n    d\n  def f():\n    '>>> c'\n",
			"class A:\n  def f():\n    a\nclass B:\n  def f():\n    b\n  def f():\n    '>>> c'\n    c\n",
		},
	} {
		t.Run(name, func(t *testing.T) { assertWithTests(t, "a.py", c.code, c.tests, c.want) })
	}
}

func TestWithTestsOf(t *testing.T) {
	doctest := func(code string) string { return "/// ```\n/// " + code + "\n/// ```\n" }
	for name, c := range map[string]struct{ code, tests, want string }{
		"a module is replaced": {
			"fn f() { 1 }\n\n#[cfg(test)]\nmod tests { fn a() {} }\n",
			"fn f() { 2 }\nfn g() {}\n\n#[cfg(test)]\nmod tests { fn b() {} }\n",
			"fn f() { 1 }\n\n#[cfg(test)]\nmod tests { fn b() {} }\n",
		},
		"after a last line that is a comment": {"\nfn f() {} // f", "#[test]\nfn a() {}", "\nfn f() {} // f\n#[test]\nfn a() {}"},
		"no tests":                            {"/// F.\n" + doctest("a") + "fn f() {}\n#[cfg(test)]\nmod tests;\n", "", "/// F.\nfn f() {}\n"},
		"a macro stays before its uses": {
			"#![no_std]\nmod a;\n", "#[cfg(test)]\nmacro_rules! m { () => {} }\nmod a;\n", "#![no_std]\n#[cfg(test)]\nmacro_rules! m { () => {} }\nmod a;\n",
		},
		"nested items": {
			"mod a {\nimpl A {\nfn f() {}\n}\n}\n",
			"mod a {\nimpl<T> A<T> {\n#[cfg(test)]\nfn g() {}\n}\n#[cfg(test)]\nmod tests {}\n}\n",
			"mod a {\nimpl A {\nfn f() {}\n#[cfg(test)]\nfn g() {}\n}\n#[cfg(test)]\nmod tests {}\n}\n",
		},
		"an absent module and impl": {
			"fn f() {}\n", "fn f() {}\nmod a {\nfn g() {}\n#[test]\nfn a() {}\n}\nimpl A {\n#[cfg(test)]\nfn h() {}\n}\n", "fn f() {}\nmod a {\n#[test]\nfn a() {}\n\n}\n",
		},
		"an import that the code has already": {"use a::B;\n", "#[cfg(test)]\nuse a::B;\n", "use a::B;\n"},
		"an item that stands in for code": {
			"#[cfg(not(test))]\nfn now() {}\n#[cfg(test)]\nfn now() {}\n", "fn now() {}\n", "#[cfg(not(test))]\nfn now() {}\n#[cfg(test)]\nfn now() {}\n",
		},
		"a doctest follows the name, not the signature": {
			"impl A {\nfn f() {}\n}\nimpl B {\n/// Old.\n#[inline]\nfn f() {}\n}\n",
			"impl B {\n" + doctest("b") + "pub fn f(a: u8) {}\n" + doctest("c") + "fn g() {}\n}\n",
			"impl A {\nfn f() {}\n}\nimpl B {\n" + doctest("b") + "#[inline]\nfn f() {}\n}\n",
		},
		"impls of one trait": {
			"impl From<A> for C {\nfn from() {}\n}\nimpl From<B> for C {\nfn from() {}\n}\n",
			"impl From<B> for C {\n" + doctest("b") + "fn from(b: B) {}\n}\n",
			"impl From<A> for C {\nfn from() {}\n}\nimpl From<B> for C {\n" + doctest("b") + "fn from() {}\n}\n",
		},
		"a field": {"struct A {\na: M<u8, u8>,\nb: u8,\n}\n", "struct A {\n" + doctest("b") + "pub b: u8\n}\n", "struct A {\na: M<u8, u8>,\n" + doctest("b") + "b: u8,\n}\n"},
		"the file's own doctest": {
			"#![no_std]\nfn f() {}\n", "//! ```\n//! a\n//! ```\n#[test]\nfn a() {}\nfn f() {}\n", "//! ```\n//! a\n//! ```\n#![no_std]\n#[test]\nfn a() {}\nfn f() {}\n",
		},
		"a file of tests":           {"#![cfg(test)]\nfn a() {}\n", "#![cfg(test)]\nfn b() {}\n", "#![cfg(test)]\nfn b() {}\n"},
		"tests that cannot be read": {"#[test]\nfn a() {}\n", "\"", "#[test]\nfn a() {}\n"},
	} {
		t.Run(name, func(t *testing.T) { assertWithTests(t, "a.rs", c.code, c.tests, c.want) })
	}
	assert.Equal(t, "a", string(WithTestsOf("a.go", []byte("a"), []byte("b"))))
	assert.Nil(t, WithTestsOf("a.rs", nil, []byte("fn f() {}")))
}
