from rabbitry.resources.program import run

run()
