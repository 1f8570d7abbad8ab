# Stands in for go or cargo on PATH. Install puts the interpreter and three variables above this line.
if [ -n "${LANDFALL_HOOKS-}" ] && [ -z "${PYTEST_CURRENT_TEST-}" ]; then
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
