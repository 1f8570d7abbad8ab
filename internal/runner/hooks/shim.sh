# Stands in for go, cargo or pytest on PATH. Install puts the interpreter and three variables above this line.
if [ -z "${LANDFALL_HOOKS-}" ] || [ -n "${PYTEST_CURRENT_TEST-}" ]; then
	: # A test has started it.
elif [ "$landfall_program" = pytest ]; then
	case :${PYTHONPATH-}: in
	*:"$LANDFALL_HOOKS/python":*) ;;
	*) export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$LANDFALL_HOOKS/python" ;;
	esac
else
	for landfall_argument; do
		case $landfall_argument in test | t) exec "$landfall_executable" landfall-runner-shim "$landfall_program" "$landfall_folder" "$@" ;; esac
	done
fi

# Leave PATH, so that a version manager that looks the program up again does not come back here.
landfall_path=:$PATH:
while :; do
	case $landfall_path in
	*:"$landfall_folder":*) landfall_path=${landfall_path%%:"$landfall_folder":*}:${landfall_path#*:"$landfall_folder":} ;;
	*) break ;;
	esac
done
landfall_path=${landfall_path#:}
PATH=${landfall_path%:}
exec "$landfall_program" "$@"
