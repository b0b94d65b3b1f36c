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
  nodes <- span[1] + diff(span) * (1:200 - 0.5) / 200
  fine <- seq(min(x), max(x), length.out = 801)
  at <- list(value = grid, above = grid + 1e-5, below = grid - 1e-5, nodes = nodes, fine = fine)
  whole <- predict(fit, data.frame(x = unlist(at, use.names = FALSE)), type = "lpmatrix")
  basis <- function(part) whole[rep(names(at), lengths(at)) == part, ]
  rows <- rbind(basis("value"), (basis("above") - basis("below")) / 2e-5,
                colMeans(basis("nodes")) * diff(span))
  draws <- rmvn(1000, coef(fit), fit$Vp) %*% t(basis("fine"))
  peak <- quantile(fine[max.col(draws, "first")], c(0.025, 0.975), names = FALSE)
  writeBin(unname(c(rows %*% coef(fit), sqrt(rowSums((rows %*% fit$Vp) * rows)), peak)), output)
}
close(output)
