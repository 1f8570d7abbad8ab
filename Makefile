# `make demo` and `make test` need only Go and git.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
TOOLS   := $(CURDIR)/.tools

# The product is one static binary. Building everything that way also lets all targets share one build cache.
export CGO_ENABLED = 0

# The property tests draw the same cases on every run. `make test RAPID_SEED=0` draws new ones.
export RAPID_SEED ?= 1

.PHONY: build demo test test-all test-other-machine test-race tools lint bench generate dist

build:
	go build -ldflags '-X main.version=$(VERSION)' -o bin/landfall ./cmd/landfall

demo: build
	bin/landfall demo

# The tests often wait, so more of them run at once than there are cores. .ci/run vets the code itself.
TEST = go test -vet=off -p 4 -parallel 6
# To stay quick, it leaves out the longest scripts. test-all runs them, and `go test ./...` does too.
LONG = ^(base|config|gc|notification|plan|remote|restore|retro|status|stop)
test:
	$(TEST) -skip '^TestGitHub$$|^TestScripts$$/$(LONG)' ./...

# The tests that need outside programs: the agent programs, Backlog.md, git-lfs, npm, cargo, Chromium and others.
test-all: tools test-other-machine
	$(TEST) -run '^TestScripts$$/$(LONG)' ./cmd/landfall
	PATH="$(TOOLS)/bin:$(TOOLS)/node_modules/.bin:$$PATH" go test -vet=off -parallel 4 -tags outside -run Outside -timeout 20m ./...

# The tests that confine commands, as on a machine without user namespaces. The scripts and the tests of gitexec also get
# the newest git, set to the defaults of git 3.0.
CONFINING = ./cmd/... ./internal/... $(addprefix ./lanes/,. audit doctor jobs/... machine outbox)
NEW_GIT = PATH="$(TOOLS)/new-git:$$PATH" LANDFALL_TEST_GITCONFIG="$(CURDIR)/.ci/git3.config"
test-other-machine: tools
	$(NEW_GIT) go test -vet=off -tags outside ./gitexec
	$(NEW_GIT) .ci/without-namespaces $(TEST) -count=1 -run '^TestScripts$$' ./cmd/landfall
	.ci/without-namespaces $(TEST) -count=1 -skip '^(TestScripts|TestGitHub)$$' $(CONFINING)

# The concurrent packages under the race detector, which needs a C compiler. The scripts then run a binary that has it too.
# By default those are the ones in which most happens at once. `make test-race SCRIPTS=.` runs them all.
SCRIPTS ?= ^(daemon|kill|remote|stop|stories|story-edited|train|wave)
test-race: CGO_ENABLED = 1
test-race:
	go test -race -vet=off ./lanes/... ./events/log/... ./gitexec ./internal/proc ./internal/proxy ./internal/broker ./internal/notify ./internal/web
	go test -race -vet=off -run 'TestScripts/$(SCRIPTS)' -timeout 30m ./cmd/landfall

tools:
	.ci/install

lint:
	$(TOOLS)/bin/golangci-lint run ./...

# Choose workloads with, for instance, `make bench WORK="W1 W2"`.
bench:
	go run ./internal/bench $(WORK)

# Choose targets with, for instance, `make dist TARGETS=linux/amd64`.
dist:
	deploy/dist.sh '$(VERSION)' '$(or $(DIST),dist)' $(or $(TARGETS),linux/amd64 linux/arm64 darwin/amd64 darwin/arm64)

generate:
	go generate ./...
