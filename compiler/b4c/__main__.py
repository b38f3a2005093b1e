from b4c.cli import main

if __name__ == "__main__":
    main(prog_name="b4c")
