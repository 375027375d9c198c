import java.util.ArrayList;

/** Host keeps|drops: makes 10 KiB in Java's own heap beside each invoke. */
public final class Host {
  private static native void load();

  private static native void invoke();

  public static void main(String[] arguments) {
    System.loadLibrary("inference");
    load();
    var results = new ArrayList<byte[]>();
    for (int step = 0; step < 4000; step++) {
      invoke();
      if (arguments[0].equals("drops")) results.clear();
      results.add(new byte[10240]);
    }
  }
}
