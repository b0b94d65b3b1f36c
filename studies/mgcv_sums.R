# Fit each table in a binary file with mgcv, and write its answers to another.
# Arguments: input, output, rows a table, tables, and the job: a family, or "tests".
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
n <- as.integer(args[3]); tables <- as.integer(args[4]); job <- args[5]
input <- file(args[1], "rb"); output <- file(args[2], "wb")
columns <- function(names, rows) {
  as.data.frame(sapply(names, function(name) readBin(input, "double", rows), simplify = FALSE))
}
last_p <- function(model, t, row = 1) summary(gam(model, data = t, method = "REML"))$s.table[row, 4]
for (i in seq_len(tables)) {
  t <- columns(c("a", "b", "c", "d", "y"), n)
  if (job == "tests") {
    t$g <- ordered(t$d > 0.5)
    found <- c(
      last_p(y ~ s(a) + s(b), t),
      last_p(y ~ a + s(a, m = c(2, 0)) + s(b), t),
      last_p(y ~ g + s(a, by = g) + s(a) + s(b), t))
  } else {
    at <- columns(c("a", "b", "c", "d"), 200)
    family <- switch(job, gaussian = gaussian(), binomial = binomial(), poisson = poisson(),
                     "negative-binomial" = nb(), gamma = Gamma("log"), beta = betar())
    fit <- gam(y ~ s(a, k = 20, bs = "cr") + s(b, k = 20, bs = "cr") + s(c, k = 20, bs = "cr") +
                 s(d, k = 20, bs = "cr"), data = t, family = family, method = "REML")
    found <- unlist(predict(fit, at, se.fit = TRUE))
  }
  writeBin(as.double(found), output)
}
close(output)
