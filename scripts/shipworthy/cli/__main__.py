from shipworthy.cli import app

app(prog_name="shipworthy")
