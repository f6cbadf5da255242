"""The `face3d` command."""

from face3d.definition import TASK

main = TASK.main

if __name__ == "__main__":
    main()
