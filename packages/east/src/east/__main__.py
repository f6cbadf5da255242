"""The `east` command."""

from east.definition import TASK

main = TASK.main

if __name__ == "__main__":
    main()
