import io.unitycatalog.server.UnityCatalogServer;

/** The server's own main also starts a proxy that listens on every address. Arguments: PORT */
public class UnityServer {
  public static void main(String[] args) throws Exception {
    UnityCatalogServer.builder().port(Integer.parseInt(args[0])).build().start();
    Thread.currentThread().join();
  }
}
