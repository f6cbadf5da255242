"""The `refinenet` command."""

from refinenet.definition import TASK

main = TASK.main

if __name__ == "__main__":
    main()
