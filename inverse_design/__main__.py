from inverse_design.cli import app

app(prog_name="qnm-design")
