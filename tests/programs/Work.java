import java.util.stream.IntStream;

/** Compiled code, the collector, and faults that the virtual machine turns into exceptions. */
public class Work {
    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    static boolean isPrime(int n) {
        return IntStream.rangeClosed(2, (int) Math.sqrt(n)).noneMatch(d -> n % d == 0);
    }

    public static void main(String[] arguments) {
        System.out.println(IntStream.range(2, 400_000).parallel().filter(Work::isPrime).count());
        for (int i = 0; i < 20; i++) {
            try {
                descend(0);
            } catch (StackOverflowError error) {
                System.out.print('.');
            }
        }
    }
}
