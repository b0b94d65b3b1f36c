# The random intercept's standard deviation in each table of a binary file, by lme4's glmer.
# Arguments: input, output, rows a table, tables.
suppressMessages(library(lme4))
args <- commandArgs(TRUE)
n <- as.integer(args[3]); input <- file(args[1], "rb"); output <- file(args[2], "wb")
for (i in seq_len(as.integer(args[4]))) {
  t <- as.data.frame(sapply(c("x", "treated", "group", "y"), function(name) readBin(input, "double", n),
                            simplify = FALSE))
  fit <- suppressMessages(glmer(y ~ x + treated + (1 | group), t, binomial))
  writeBin(as.double(getME(fit, "theta")), output)
}
close(output)
