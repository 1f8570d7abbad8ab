version: "2"

run:
  build-tags: [outside]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocognit
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    gocognit:
      min-complexity: 35
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: the pure core has no clock; time is an argument
    # The arrows between the folders. docs/internals/architecture.md explains them.
    depguard:
      rules:
        events:
          files: ["**/events/*.go", "**/events/log/**", "!**/schemas/**", "!$test"]
          list-mode: lax
          allow: [landfall/events]
          deny:
            - {pkg: landfall, desc: events imports nothing else of ours}
        projections:
          files: ["**/projections/**", "!$test"]
          list-mode: lax
          allow: [landfall/events$, landfall/projections]
          deny:
            - {pkg: landfall, desc: the pure core imports only events}
            - {pkg: os, desc: the pure core does no I/O}
            - {pkg: net, desc: the pure core does no I/O}
            - {pkg: context, desc: the pure core does no I/O}
            - {pkg: math/rand, desc: the pure core has no randomness}
            - {pkg: crypto/rand, desc: the pure core has no randomness}
        state:
          files: ["**/projections/*.go", "!$test"]
          list-mode: lax
          allow: [landfall/events$, landfall/projections/evidence, landfall/projections/wording]
          deny:
            - {pkg: landfall, desc: the state knows nothing of the packages that show it or check it}
        evidence:
          files: ["**/projections/evidence/**", "**/projections/wording/**", "!$test"]
          list-mode: lax
          allow: [landfall/events$, landfall/projections/wording]
          deny:
            - {pkg: landfall, desc: the rules of proof read no state}
        invariants:
          files: ["**/projections/invariants/**", "!$test"]
          list-mode: lax
          allow: [landfall/events$]
          deny:
            - {pkg: landfall, desc: the invariants share no rule with the code that they check}
        gitexec:
          files: ["**/gitexec/**", "!$test"]
          list-mode: lax
          allow: [landfall/events$, landfall/internal/proc, landfall/internal/crashpoint]
          deny:
            - {pkg: landfall, desc: gitexec imports only the ids in events and the handling of processes}
        # Imports run lanes -> jobs -> machine -> fleet -> boards -> refstore -> ledger. Each rule lists all that its packages may import of lanes.
        lanes-base:
          files: ["**/lanes/{atomicfile,faults,graceful,ledger,outbox,queue,trailer,waits}/*.go", "!$test"]
          list-mode: lax
          allow: [landfall/lanes/graceful, landfall/lanes/ledger, landfall/lanes/atomicfile]
          deny:
            - {pkg: landfall/lanes, desc: the base packages know no fleet}
            - {pkg: landfall/internal/config, desc: the base packages know no config}
            - {pkg: landfall/internal/bridge, desc: the base packages know no agent}
        lanes-git:
          files: ["**/lanes/{boards,commits,refstore,release,rewrites}/*.go", "!$test"]
          list-mode: lax
          allow: [landfall/lanes/faults, landfall/lanes/graceful, landfall/lanes/ledger, landfall/lanes/refstore, landfall/lanes/trailer,
            landfall/lanes/waits, landfall/lanes/atomicfile, landfall/lanes/commits]
          deny:
            - {pkg: landfall/lanes, desc: "boards, commits, refs and releases are below the fleet"}
        lanes-fleet:
          files: ["**/lanes/{authoring,fleet,forgesync,recovery}/*.go", "!$test"]
          deny:
            - {pkg: landfall/lanes$, desc: nothing imports the daemon but the commands}
            - {pkg: landfall/lanes/jobs, desc: these packages run no job}
            - {pkg: landfall/lanes/machine, desc: these packages run no command}
            - {pkg: landfall/internal/proc, desc: these packages run no command}
            - {pkg: landfall/internal/bridge, desc: these packages start no agent}
        lanes-machine:
          files: ["**/lanes/{audit,candidate,check,doctor,machine,proof}/*.go", "!$test"]
          deny:
            - {pkg: landfall/lanes$, desc: nothing imports the daemon but the commands}
            - {pkg: landfall/lanes/jobs, desc: these packages run commands outside any job}
            - {pkg: landfall/lanes/queue, desc: these packages take no lane}
        lanes-jobs:
          files: ["**/lanes/jobs/*.go", "!$test"]
          deny:
            - {pkg: landfall/lanes$, desc: nothing imports the daemon but the commands}
            - {pkg: landfall/lanes/queue, desc: a job does not know how it was delivered}
        edges:
          files: ["**/internal/**", "!$test"]
          deny:
            - {pkg: landfall/lanes, desc: the edges know nothing of the lanes}
        views:
          files: ["**/internal/**", "!**/internal/web/**", "!**/internal/fleettest/**", "!$test"]
          deny:
            - {pkg: landfall/projections, desc: "of the edges, only web sees the projections"}
        processes:
          files: ["**/lanes/**", "**/events/**", "**/projections/**", "!**/lanestest/**", "!$test"]
          deny:
            - {pkg: os/exec, desc: "git is run by gitexec, and everything else by internal/proc"}
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: ^projections/

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [landfall]
