# Fit each table in a binary file with mgcv, and write its answers to another.
# Arguments: input, output, rows a table, tables, k, lower and upper limit of the integral, basis.
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
n <- as.integer(args[3]); tables <- as.integer(args[4]); k <- as.integer(args[5])
span <- as.numeric(args[6:7])
input <- file(args[1], "rb"); output <- file(args[2], "wb")
grid <- readBin(input, "double", readBin(input, "double", 1))
model <- switch(args[8],
  cr = y ~ s(x, k = k, bs = "cr"),
  ad = y ~ s(x, k = k, bs = "ad"),
  bs = y ~ s(x, k = k, bs = "bs", m = c(5, 3)))
set.seed(1)
for (i in seq_len(tables)) {
  x <- readBin(input, "double", n); y <- readBin(input, "double", n)
  fit <- gam(model, method = "REML")
  basis <- function(at) predict(fit, data.frame(x = at), type = "lpmatrix")
  nodes <- span[1] + diff(span) * (1:500 - 0.5) / 500
  rows <- rbind(basis(grid), (basis(grid + 1e-5) - basis(grid - 1e-5)) / 2e-5,
                colMeans(basis(nodes)) * diff(span))
  fine <- seq(min(x), max(x), length.out = 2001)
  draws <- rmvn(1000, coef(fit), fit$Vp) %*% t(basis(fine))
  peak <- quantile(fine[max.col(draws, "first")], c(0.025, 0.975), names = FALSE)
  writeBin(unname(c(rows %*% coef(fit), sqrt(rowSums((rows %*% fit$Vp) * rows)), peak)), output)
}
close(output)
