"""The `cyclegan` command."""

from cyclegan.definition import TASK

main = TASK.main

if __name__ == "__main__":
    main()
