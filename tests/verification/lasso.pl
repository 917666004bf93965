# Coordinate descent for |y - X b|^2 / (2n) + lam |b|_1. Usage: perl lasso.pl CASE ANSWER
use strict;
my ($case, $answer) = @ARGV;
sub table { open my $file, '<', "$case/$_[0].csv" or die "no $_[0].csv"; map { [map { $_ + 0 } split /,/] } <$file> }
my @X = table('X');
my @residual = map { $_->[0] } table('y');
my ($n, $lam) = (scalar @X, (table('lam'))[0][0]);
my @b = (0) x @{ $X[0] };
for (1 .. 100) {
    for my $j (0 .. $#b) {
        my ($pull, $curvature) = (0, 0);
        for my $i (0 .. $n - 1) { $pull += $X[$i][$j] * $residual[$i] / $n; $curvature += $X[$i][$j]**2 / $n }
        $pull += $curvature * $b[$j];
        my $new = abs($pull) > $lam ? ($pull - $lam * ($pull <=> 0)) / $curvature : 0;
        $residual[$_] -= $X[$_][$j] * ($new - $b[$j]) for 0 .. $n - 1;
        $b[$j] = $new;
    }
}
open my $out, '>', $answer or die "cannot write $answer";
printf $out "%.17g\n", $_ for @b;
